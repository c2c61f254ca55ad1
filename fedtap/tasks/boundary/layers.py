"""An edge map at many thresholds, held as one bit, or layer, per threshold in each pixel."""

import numpy as np

MOST_LAYERS = 64


def pack(layers: np.ndarray) -> np.ndarray:
    """Boolean depth×n as n words of the narrowest unsigned type."""
    depth = len(layers)
    return np.bitwise_or.reduce(layers * _bits(depth, np.min_scalar_type(2**depth - 1)), axis=0)


def unpack(words: np.ndarray, depth: int) -> np.ndarray:
    """The lowest bits of n words as Boolean depth×n."""
    return words & _bits(depth, words.dtype) != 0


def binarise(strength: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Layer k is set where uint8 `strength`/255 reaches `thresholds[k]`."""
    return pack(np.arange(256) / 255 >= thresholds[:, None]).take(strength)


def count(layers: np.ndarray, depth: int) -> np.ndarray:
    """The number of pixels in each layer."""
    return unpack(np.extract(layers != 0, layers), depth).sum(axis=1)


def _bits(depth: int, dtype: np.dtype) -> np.ndarray:
    return 1 << np.arange(depth, dtype=dtype)[:, None]
