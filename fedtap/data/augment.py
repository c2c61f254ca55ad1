"""Stored samples as batches on the training device.

Every random number is drawn on the host, and nothing here waits for the device.
"""

from collections.abc import Sequence
from math import prod

import numpy as np
import torch
from torch import Tensor

from fedtap.data.colour import Jitter, Look
from fedtap.data.framing import Framing
from fedtap.data.settings import DataSettings
from fedtap.data.transfer import upload
from fedtap.tasks.base import Task

MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
CPU_PIXELS = 2**18
"""A CPU works on this many pixels at a time, so that they stay in its cache between steps."""


def training_batch(
    images: Sequence[np.ndarray],
    targets: Sequence[np.ndarray],
    task: Task,
    settings: DataSettings,
    rng: np.random.Generator,
    device: torch.device,
    look: Look | None = None,
    others: Sequence[tuple[Sequence[np.ndarray], Task]] = (),
) -> tuple[Tensor, ...]:
    """Scale, crop, flip, give the `look`, jitter, normalise and pad samples of any sizes.

    Returns float32 B×3×h×w images in channels-last memory, the task's target, and the targets of
    any `others` that these images have.
    """
    augment = settings.augment
    mixed_classes = task.label.kind == "semseg"
    framing = Framing.draw(rng, targets, settings.size, augment.scale, augment.flip, mixed_classes)
    jitter = Jitter.draw(rng, len(images)) if augment.jitter else None

    batch = _empty_batch(len(images), settings.size, device)
    labels = [(targets, task), *others]
    adjusted: list[list[Tensor]] = [[] for _ in labels]
    step = max(CPU_PIXELS // prod(settings.size), 1) if device.type == "cpu" else len(images)
    for first in range(0, len(images), step):
        some = slice(first, first + step)
        frames = framing[some]
        pixels = frames.bilinear(images[some], device)
        if look is not None:
            look.apply_(pixels)
        if jitter is not None:
            jitter[some].apply_(pixels)
        batch[some] = frames.blank_padding_(_normalise_(pixels))

        scale, flipped = (
            upload(frames.scale.astype(np.float32), device),
            upload(frames.flipped, device),
        )
        for pieces, (maps, own) in zip(adjusted, labels, strict=True):
            target = _widen(frames.nearest(maps[some], own.fill, device))
            pieces.append(own.adjust(target, scale, flipped))
    return batch, *map(torch.cat, adjusted)


def evaluation_batch(
    images: Sequence[np.ndarray] | np.ndarray,
    size: tuple[int, int],
    device: torch.device,
    look: Look | None = None,
) -> tuple[Tensor, tuple[slice, slice]]:
    """Normalise images of one size and pad them centrally to at least `size`.

    Also returns the rows and the columns that are not padding.
    """
    height, width = images[0].shape[:2]
    padded = max(height, size[0]), max(width, size[1])
    top, left = (padded[0] - height) // 2, (padded[1] - width) // 2
    rows, columns = slice(top, top + height), slice(left, left + width)
    pixels = upload(np.asarray(images), device).permute(0, 3, 1, 2).contiguous().float()
    if look is not None:
        look.apply_(pixels)
    batch = _empty_batch(len(images), padded, device).zero_()
    batch[:, :, rows, columns] = _normalise_(pixels)
    return batch, (rows, columns)


def as_target(targets: Sequence[np.ndarray], device: torch.device) -> Tensor:
    """Stored label maps of one size as a task's target."""
    return _widen(upload(np.stack(targets), device))


def _empty_batch(count: int, size: tuple[int, int], device: torch.device) -> Tensor:
    return torch.empty(count, 3, *size, device=device, memory_format=torch.channels_last)


def _normalise_(pixels: Tensor) -> Tensor:
    statistics = upload(255 * np.array([MEAN, STD], np.float32), pixels.device)
    mean, std = statistics[:, :, None, None]
    return pixels.sub_(mean).div_(std)


def _widen(target: Tensor) -> Tensor:
    return target.float() if target.is_floating_point() else target
