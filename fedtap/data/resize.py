"""Changes the size of an image or a label map. Sizes are (height, width)."""

import numpy as np
from PIL import Image

from fedtap.tasks.label import IGNORE
from fedtap.tasks.thinning import thin

Size = tuple[int, ...]


def within(size: Size, max_side: int | None) -> Size:
    scale = min(1.0, max_side / max(size)) if max_side else 1.0
    return tuple(max(1, round(side * scale)) for side in size)


def resize(array: np.ndarray, size: Size, kind: str) -> np.ndarray:
    if array.shape[:2] == size:
        return array
    if kind == "image":
        picture = Image.fromarray(array).resize((size[1], size[0]), Image.Resampling.BILINEAR)
        return np.asarray(picture)
    resized = nearest(array, size)
    if kind == "edge" and resized.size < array.size:
        # Sampling would break lines that are one pixel wide, so every edge pixel is carried over.
        rows, columns = map(_centres, array.shape, size)
        y, x = np.nonzero(array == 1)
        edges = np.zeros(size, bool)
        edges[rows[y], columns[x]] = True
        return np.where(resized == IGNORE, resized, thin(edges))
    return resized


def nearest(array: np.ndarray, size: Size) -> np.ndarray:
    return array[_centres(size[0], array.shape[0])][:, _centres(size[1], array.shape[1])]


def _centres(count: int, other: int) -> np.ndarray:
    """For each of `count` cells, which of `other` cells over the same length holds its centre."""
    return (2 * np.arange(count) + 1) * other // (2 * count)
