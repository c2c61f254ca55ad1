"""Methods for class-incremental scenarios, one file each, on the base in `base`."""
