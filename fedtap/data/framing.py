"""Scaling, cropping, flipping and padding as one resampling, which reads only what it keeps.

The host works out where each output row and column comes from; the device moves the pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from fedtap.data.transfer import upload
from fedtap.tasks.label import IGNORE

REDRAWS = 10
DOMINANT_SHARE = 0.75


@dataclass(frozen=True)
class Axis:
    """The rows, or the columns, of a batch. Each array is B×1."""

    source: np.ndarray
    """Length of the stored image."""
    scaled: np.ndarray
    """Its length after scaling."""
    start: np.ndarray
    """Where the crop begins in the scaled image."""
    flipped: np.ndarray
    length: int
    """Length of the output."""

    def trace(self) -> tuple[np.ndarray, np.ndarray]:
        """Each output pixel's centre in the source, whose pixel k spans k to k + 1, and whether
        it is picture and not padding. Both are B×`length`."""
        kept = np.minimum(self.scaled, self.length)
        position = np.arange(self.length) - (self.length - kept) // 2
        position = np.where(self.flipped, kept - 1 - position, position)
        inner = np.minimum(np.maximum(position, 0), kept - 1)
        return _centres(self.start + inner, self.source, self.scaled), inner == position


@dataclass(frozen=True)
class Framing:
    scale: np.ndarray
    """The factor drawn for each sample."""
    rows: Axis
    columns: Axis

    @classmethod
    def draw(
        cls,
        rng: np.random.Generator,
        targets: Sequence[np.ndarray],
        size: tuple[int, int],
        scales: tuple[float, float],
        flip: bool,
        mixed_classes: bool,
    ) -> Self:
        """With `mixed_classes`, a crop that one class dominates is drawn again."""
        count = len(targets)
        source = np.array([target.shape[:2] for target in targets])
        scale = rng.uniform(*scales, count)
        scaled = np.maximum((source * scale[:, None]).astype(int), 1)
        slack = np.maximum(scaled - size, 0)
        corners = (rng.random((count, 1 + REDRAWS, 2)) * (slack[:, None] + 1)).astype(int)
        flipped = (rng.random((count, 1)) < 0.5) & flip
        start = corners[:, 0].copy()
        if mixed_classes:
            for index in np.flatnonzero(slack.any(1)).tolist():
                start[index] = _mixed_corner(targets[index], scaled[index], corners[index], size)
        rows = Axis(source[:, :1], scaled[:, :1], start[:, :1], np.zeros_like(flipped), size[0])
        columns = Axis(source[:, 1:], scaled[:, 1:], start[:, 1:], flipped, size[1])
        return cls(scale, rows, columns)

    @property
    def flipped(self) -> np.ndarray:
        return self.columns.flipped[:, 0]

    def picture(self, device: torch.device) -> Tensor:
        """B×1×h×w: one on the picture and zero on the padding."""
        rows, columns = (
            upload(axis.trace()[1].astype(np.float32), device) for axis in (self.rows, self.columns)
        )
        return rows[:, None, :, None] * columns[:, None, None, :]

    def bilinear(self, images: Sequence[np.ndarray], device: torch.device) -> Tensor:
        """Float B×3×h×w with whole values. The padding repeats the border."""
        y, x = (
            (axis.trace()[0] - 0.5).clip(0, axis.source - 1) for axis in (self.rows, self.columns)
        )
        windows, y, x = _windows(images, y, x, 0)
        # A grid runs from −1 to 1 across its input, and holds x then y, as a complex number does.
        y, x = (
            upload(((2 * at + 1) / length - 1).astype(np.float32), device)
            for at, length in zip((y, x), windows.shape[1:3], strict=True)
        )
        grid = torch.view_as_real(torch.complex(x[:, None, :], y[:, :, None]))
        pixels = upload(windows, device).float().permute(0, 3, 1, 2)
        return grid_sample(pixels, grid, padding_mode="border", align_corners=False).round_()

    def nearest(self, targets: Sequence[np.ndarray], fill: float, device: torch.device) -> Tensor:
        """B×h×w, or B×h×w×3, in the targets' own type and padded with `fill`."""
        (y, is_row), (x, is_column) = self.rows.trace(), self.columns.trace()
        windows, y, x = _windows(targets, y.astype(int), x.astype(int), fill)
        count, height, width = windows.shape[:3]
        y = np.where(is_row, y, height - 1) + height * np.arange(count)[:, None]
        x = np.where(is_column, x, width - 1)
        lines = upload(windows, device).view(count * height, -1)
        lines = lines.index_select(0, upload(y.ravel(), device)).view(count, self.rows.length, -1)
        channels = lines.shape[2] // width
        x = (channels * x[:, :, None] + np.arange(channels)).reshape(count, 1, -1)
        picked = lines.gather(2, upload(x, device).expand(-1, self.rows.length, -1))
        return picked.view(count, self.rows.length, self.columns.length, *windows.shape[3:])


def _centres(pixels: np.ndarray, source: np.ndarray, scaled: np.ndarray) -> np.ndarray:
    return (pixels + 0.5) * source / scaled


def _windows(
    arrays: Sequence[np.ndarray], y: np.ndarray, x: np.ndarray, fill: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Stack the parts of the arrays around the coordinates, and return those within the stack.

    The stack's last row and column always hold `fill`.
    """
    top, left = y.min(1).astype(int), x.min(1).astype(int)
    bottom, right = np.ceil(y.max(1)).astype(int) + 1, np.ceil(x.max(1)).astype(int) + 1
    shape = (len(arrays), (bottom - top).max() + 1, (right - left).max() + 1, *arrays[0].shape[2:])
    windows = np.full(shape, fill, arrays[0].dtype)
    bounds = np.array([top, bottom, left, right]).T.tolist()
    for window, array, (y0, y1, x0, x1) in zip(windows, arrays, bounds, strict=True):
        window[: y1 - y0, : x1 - x0] = np.asarray(array)[y0:y1, x0:x1]
    return windows, y - top[:, None], x - left[:, None]


def _mixed_corner(
    target: np.ndarray, scaled: np.ndarray, corners: np.ndarray, size: tuple[int, int]
) -> tuple[int, int]:
    """The first corner whose crop no class dominates, or else the last."""
    target = np.asarray(target)
    rows, columns = (
        _centres(np.arange(length), source, length).astype(int)
        for source, length in zip(target.shape, scaled.tolist(), strict=True)
    )
    for top, left in corners[:-1].tolist():
        crop = target.take(rows[top : top + size[0]], 0).take(columns[left : left + size[1]], 1)
        counts = np.bincount(crop.ravel(), minlength=IGNORE)[:IGNORE]
        if counts.max() < DOMINANT_SHARE * counts.sum():
            return top, left
    return tuple(corners[-1])
