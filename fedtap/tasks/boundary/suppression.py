"""Non-maximum suppression across the edge's direction."""

import numpy as np
from scipy import ndimage

RADIUS = 4
MARGIN = 1.01
"""A pixel yields only to a neighbour that is stronger by more than this factor."""
BORDER = 5


def suppress(strength: np.ndarray) -> np.ndarray:
    """Keep the ridges of uint8 N×H×W edge maps, smoothed and faded towards the borders."""
    smooth = _smooth(strength / np.float32(255), radius=1)
    ridges = smooth * _is_ridge(smooth, _orientation(smooth))
    _, height, width = strength.shape
    faded = ridges * _fade(height)[:, None] * _fade(width)
    return (faded * 255 + 0.5).astype(np.uint8)


def _smooth(maps: np.ndarray, radius: int) -> np.ndarray:
    """A separable triangle filter with symmetric padding."""
    triangle = (radius + 1 - np.abs(np.arange(-radius, radius + 1))) / (radius + 1) ** 2
    return ndimage.correlate1d(ndimage.correlate1d(maps, triangle, axis=1), triangle, axis=2)


def _slope(maps: np.ndarray, axis: int) -> np.ndarray:
    return np.gradient(maps, axis=axis) if maps.shape[axis] > 1 else np.zeros_like(maps)


def _orientation(maps: np.ndarray) -> np.ndarray:
    """The angle across the edge, up to a half turn."""
    blurred = _smooth(maps, RADIUS)
    y = _slope(blurred, axis=1)
    xx, xy, yy = _slope(_slope(blurred, axis=2), axis=2), _slope(y, axis=2), _slope(y, axis=1)
    return np.arctan2(yy * np.sign(-xy), xx + 1e-5)


def _is_ridge(maps: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """Each step looks only at the pixels that have survived, and most fall at the first two."""
    reach = RADIUS + 1
    margins = ((0, 0), (reach, reach), (reach, reach))
    padded = np.pad(maps, margins, mode="edge")
    flat, stride = padded.ravel(), padded.shape[2]
    alive = np.flatnonzero(np.pad(maps > 0, margins))
    angle = np.pad(angle, margins).take(alive)
    limit, cos, sin = MARGIN * flat.take(alive), np.cos(angle), np.sin(angle)
    for distance in range(1, RADIUS + 1):
        for step in (distance, -distance):
            keep = np.flatnonzero(limit >= _sample(flat, stride, alive, step * cos, step * sin))
            alive, limit, cos, sin = (array.take(keep) for array in (alive, limit, cos, sin))
    ridge = np.zeros(padded.shape, bool)
    ridge.ravel()[alive] = True
    return ridge[:, reach:-reach, reach:-reach]


def _sample(
    flat: np.ndarray, stride: int, pixels: np.ndarray, dx: np.ndarray, dy: np.ndarray
) -> np.ndarray:
    """Bilinear samples at offsets from `pixels`, which index rows of length `stride` end to end."""
    left, top = np.floor(dx), np.floor(dy)
    corner = pixels + (top * stride + left).astype(np.intp)
    a, b, c, d = (flat[shift:].take(corner) for shift in (0, 1, stride, stride + 1))
    upper, lower = a + (dx - left) * (b - a), c + (dx - left) * (d - c)
    return upper + (dy - top) * (lower - upper)


def _fade(length: int) -> np.ndarray:
    position = np.arange(length, dtype=np.float32)
    return np.minimum(np.minimum(position, position[::-1]) / BORDER, 1)
