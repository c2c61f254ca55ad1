"""fedtap beside Flower, pfl and a plain PyTorch loop, on the same work."""
