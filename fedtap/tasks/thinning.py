"""Thinning of up to 64 binary maps at once, one in each bit of a pixel.

Guo and Hall's two-subiteration algorithm, as in MATLAB's `bwmorph` and scikit-image's `thin`,
written as Boolean logic so that one operation serves every threshold.
"""

from itertools import cycle

import numpy as np


def thin(layers: np.ndarray) -> np.ndarray:
    """Thin each layer of words, or Booleans, until nothing changes. They are H×W or N×H×W."""
    padded = np.pad(np.ascontiguousarray(layers), [(0, 0)] * (layers.ndim - 2) + [(1, 1)] * 2)
    flat, row = padded.ravel(), padded.shape[-1]
    ring = np.array([1, 1 - row, -row, -1 - row, -1, row - 1, row, row + 1])[:, None]
    # A pixel needs another look only if a neighbour changed in one of the last two passes.
    stirred = stirred_before = flat != 0
    for neighbours in cycle((ring, np.roll(ring, 4))):
        pixels = np.flatnonzero(stirred | stirred_before)
        pixels = pixels.compress(flat.take(pixels) != 0)
        if not pixels.size:
            break
        removed = flat.take(pixels) & _removable(flat.take(pixels + neighbours))
        flat[pixels] ^= removed
        stirred_before, stirred = stirred, np.zeros(flat.size, bool)
        stirred[pixels.compress(removed != 0) + ring] = True
    return padded[..., 1:-1, 1:-1]


def _removable(x: np.ndarray) -> np.ndarray:
    """The three conditions, on eight neighbours that run anticlockwise from the side to peel."""
    sides, corners, next_sides = x[0::2], x[1::2], x[[2, 4, 6, 0]]
    before, after = sides | corners, corners | next_sides
    one_crossing, two_crossings = _at_least_one_and_two(~sides & after)
    two_or_three = _at_least_one_and_two(before)[1] & _at_least_one_and_two(after)[1]
    two_or_three &= ~np.bitwise_and.reduce(before & after)
    return one_crossing & ~two_crossings & two_or_three & ~((after[0] | ~x[7]) & x[0])


def _at_least_one_and_two(bits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    a, b, c, d = bits
    first, second = a | b, c | d
    return first | second, (a & b) | (c & d) | (first & second)
