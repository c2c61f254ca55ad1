"""One-to-one matching of predicted and true edge pixels that lie close together."""

from math import hypot

import numpy as np

from fedtap.tasks.boundary.bipartite import maximum_matching


def match(predicted: np.ndarray, truth: np.ndarray, max_distance: float) -> np.ndarray:
    """The pixels, in each layer of N×H×W `predicted`, that are paired with a pixel of `truth`.

    A pair lies in one image, at most `max_distance` times its diagonal apart.
    """
    _, height, width = truth.shape
    radius = max_distance * hypot(height, width)
    reach = int(radius)
    margins = ((0, 0), (reach, reach), (reach, reach))
    padded = np.pad(predicted, margins)
    near = np.flatnonzero(np.pad(truth, margins))[:, None] + _disc(radius, padded.shape[2])

    in_reach = np.zeros(padded.size, bool)
    in_reach[near] = True
    pixels = np.flatnonzero(in_reach & (padded.ravel() != 0))
    vertex = np.full(padded.size, -1, np.int32)
    vertex[pixels] = np.arange(len(pixels))

    matched = np.zeros_like(padded)
    if pixels.size:
        matched.put(pixels, maximum_matching(vertex.take(near), padded.take(pixels)))
    return matched[:, reach : reach + height, reach : reach + width]


def _disc(radius: float, stride: int) -> np.ndarray:
    """Flat offsets to the pixels within `radius`, nearest first, in rows of length `stride`."""
    reach = int(radius)
    dy, dx = np.mgrid[-reach : reach + 1, -reach : reach + 1].reshape(2, -1)
    distance = np.hypot(dy, dx)
    order = np.argsort(distance, kind="stable")
    return (dy * stride + dx)[order[distance[order] <= radius]]
