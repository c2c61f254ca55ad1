"""An edge map at many thresholds, held as one bit per threshold in each pixel."""

import numpy as np

MOST_LAYERS = 64


def binarise(strength: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Set bit k where uint8 `strength`/255 reaches `thresholds[k]`, in the narrowest integers."""
    reached = np.arange(256)[:, None] / 255 >= thresholds
    bits = 1 << np.arange(len(thresholds), dtype=np.min_scalar_type(2 ** len(thresholds) - 1))
    return np.bitwise_or.reduce(reached * bits, axis=1).take(strength)


def count(layers: np.ndarray, depth: int) -> np.ndarray:
    """The number of pixels in each of the lowest `depth` bits."""
    words = layers[layers != 0]
    return np.array([np.count_nonzero(words & (1 << bit)) for bit in range(depth)])
