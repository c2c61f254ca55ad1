"""One-to-one matching of predicted and true edge pixels that lie close together."""

from math import hypot

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow


def match(predicted: np.ndarray, truth: np.ndarray, max_distance: float) -> np.ndarray:
    """The bits of `predicted` that a maximum matching pairs with a pixel of `truth`."""
    _, height, width = truth.shape
    radius = max_distance * hypot(height, width)
    reach = int(radius)
    if not reach:
        return predicted * truth
    margins = ((0, 0), (reach, reach), (reach, reach))
    padded = np.pad(predicted, margins)
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    offsets = (dy * padded.shape[2] + dx)[np.hypot(dy, dx) <= radius]
    true = np.flatnonzero(np.pad(truth, margins))
    near = true[:, None] + offsets
    words = padded.take(near)
    matched = np.zeros_like(padded)
    for bit in range(int(predicted.max()).bit_length()):
        mask = predicted.dtype.type(1 << bit)
        rows, slots = np.nonzero(words & mask)
        pixels, columns = np.unique(near[rows, slots], return_inverse=True)
        n, m = len(true), len(pixels)
        tails = np.r_[np.full(n, n + m), rows, n + np.arange(m)]
        heads = np.r_[np.arange(n), n + columns, np.full(m, n + m + 1)]
        graph = csr_array((np.ones(len(tails), np.int32), (tails, heads)), shape=(n + m + 2,) * 2)
        flow = maximum_flow(graph, n + m, n + m + 1).flow
        matched.ravel()[pixels[flow[[n + m + 1]].toarray()[0, n : n + m] < 0]] |= mask
    return matched[:, reach:-reach, reach:-reach]
