"""Images for a classifier: a box of each, brought to the network's size."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fedtap.data.augment import evaluation_batch
from fedtap.data.classes import CropSettings
from fedtap.data.colour import Look

Box = tuple[float, float, float, float]
"""Left, top, right and bottom."""
LOG_ASPECT, TRIES = math.log(4 / 3), 10


def central_crops(
    images: Sequence[np.ndarray] | np.ndarray,
    size: tuple[int, int],
    device: torch.device,
    look: Look | None = None,
) -> Tensor:
    crops = images
    if not (isinstance(images, np.ndarray) and images.shape[1:3] == size):
        crops = [_cut(image, central_box(image.shape, size), size) for image in images]
    return evaluation_batch(crops, size, device, look)[0]


def random_crops(
    images: Sequence[np.ndarray] | np.ndarray,
    size: tuple[int, int],
    settings: CropSettings,
    rng: np.random.Generator,
    device: torch.device,
    look: Look | None = None,
) -> Tensor:
    crops = []
    for image in images:
        box = random_box(image.shape, settings.area, rng) or central_box(image.shape, size)
        crop = _cut(image, box, size)
        crops.append(crop[:, ::-1] if settings.flip and rng.random() < 0.5 else crop)
    return evaluation_batch(crops, size, device, look)[0]


def central_box(shape: Sequence[int], size: tuple[int, int]) -> Box:
    """The largest with the proportions of `size`."""
    scale = min(shape[0] / size[0], shape[1] / size[1])
    top, left = (max(shape[axis] - scale * size[axis], 0) / 2 for axis in (0, 1))
    return left, top, shape[1] - left, shape[0] - top


def random_box(
    shape: Sequence[int], area: tuple[float, float], rng: np.random.Generator
) -> Box | None:
    """A uniform share of the area and an aspect from 3:4 to 4:3; None if ten tries do not fit."""
    for _ in range(TRIES if area[0] < 1 else 0):
        pixels = rng.uniform(*area) * shape[0] * shape[1]
        aspect = math.exp(rng.uniform(-LOG_ASPECT, LOG_ASPECT))
        height, width = math.sqrt(pixels / aspect), math.sqrt(pixels * aspect)
        if height <= shape[0] and width <= shape[1]:
            top, left = rng.uniform(0, shape[0] - height), rng.uniform(0, shape[1] - width)
            return left, top, left + width, top + height
    return None


def _cut(image: np.ndarray, box: Box, size: tuple[int, int]) -> np.ndarray:
    return np.asarray(Image.fromarray(image).resize(size[::-1], Image.Resampling.BICUBIC, box))
