"""Methods that need stages, one file each, on the base in `base`."""
