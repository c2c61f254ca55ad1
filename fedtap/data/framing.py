"""Scaling, cropping, flipping and padding as one resampling, which reads only what it keeps.

The host works out where each output row and column comes from; the device moves the pixels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from fedtap.data.transfer import upload
from fedtap.tasks.label import IGNORE

REDRAWS = 10
DOMINANT_SHARE = 0.75


@dataclass(frozen=True)
class Axis:
    """The output's rows, or its columns. Each array is B×length."""

    nearest: np.ndarray
    """The stored pixel nearest to each output pixel. Padding repeats the border."""
    exact: np.ndarray
    """The same before rounding."""
    picture: np.ndarray
    """False on the padding."""

    @classmethod
    def trace(
        cls,
        stored: np.ndarray,
        scaled: np.ndarray,
        start: np.ndarray,
        flipped: np.ndarray | bool,
        length: int,
    ) -> Self:
        """From B×1 lengths before and after scaling, and starts of the crop."""
        kept = np.minimum(scaled, length)
        position = np.arange(length) - (length - kept) // 2
        position = np.where(flipped, kept - 1 - position, position)
        inner = position.clip(0, kept - 1)
        centres = (start + inner + 0.5) * stored / scaled
        return cls(centres.astype(int), (centres - 0.5).clip(0, stored - 1), inner == position)

    def __getitem__(self, samples: slice) -> Self:
        return type(self)(self.nearest[samples], self.exact[samples], self.picture[samples])


@dataclass(frozen=True)
class Framing:
    scale: np.ndarray
    flipped: np.ndarray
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
        stored = np.array([target.shape[:2] for target in targets])
        scale = rng.uniform(*scales, count)
        scaled = np.maximum((stored * scale[:, None]).astype(int), 1)
        slack = np.maximum(scaled - size, 0)
        corners = (rng.random((count, 1 + REDRAWS, 2)) * (slack[:, None] + 1)).astype(int)
        flipped = (rng.random(count) < 0.5) & flip
        start = corners[:, 0].copy()
        if mixed_classes:
            centres = np.arange(scaled.max()) + 0.5
            nearest = (centres * stored[..., None] / scaled[..., None]).astype(int)
            for index in np.flatnonzero(slack.any(1)).tolist():
                height, width = scaled[index].tolist()
                y, x = nearest[index, 0, :height], nearest[index, 1, :width]
                start[index] = _mixed_corner(targets[index], y, x, corners[index].tolist(), size)
        rows = Axis.trace(stored[:, :1], scaled[:, :1], start[:, :1], False, size[0])
        columns = Axis.trace(stored[:, 1:], scaled[:, 1:], start[:, 1:], flipped[:, None], size[1])
        return cls(scale, flipped, rows, columns)

    def __getitem__(self, samples: slice) -> Self:
        return type(self)(
            self.scale[samples], self.flipped[samples], self.rows[samples], self.columns[samples]
        )

    def blank_padding_(self, images: Tensor) -> Tensor:
        """Zero the padding of B×3×h×w images."""
        rows, columns = (
            upload(axis.picture.astype(np.float32), images.device)
            for axis in (self.rows, self.columns)
        )
        return images.mul_(rows[:, None, :, None]).mul_(columns[:, None, None, :])

    def bilinear(self, images: Sequence[np.ndarray], device: torch.device) -> Tensor:
        """Float B×3×h×w with whole values. In memory, each row holds its channels in turn."""
        windows, y, x = _windows(images, self.rows.exact, self.columns.exact, 0)
        columns = _blend(upload(windows, device).permute(0, 2, 3, 1), x)
        rows = _blend(columns.transpose(1, 3), y)
        return rows.round_().transpose(1, 2)

    def nearest(self, targets: Sequence[np.ndarray], fill: float, device: torch.device) -> Tensor:
        """B×h×w, or B×h×w×3, in the targets' own type and padded with `fill`."""
        windows, y, x = _windows(targets, self.rows.nearest, self.columns.nearest, fill)
        count, height, width, *vector = windows.shape
        y = np.where(self.rows.picture, y, height - 1) + height * np.arange(count)[:, None]
        x = np.where(self.columns.picture, x, width - 1)
        lines = upload(windows, device).view(count * height, -1)
        lines = lines.index_select(0, upload(y.ravel(), device)).unflatten(0, y.shape)
        channels = lines.shape[2] // width
        elements = (channels * x[:, :, None] + np.arange(channels)).reshape(count, 1, -1)
        picked = lines.gather(2, upload(elements, device).expand(*y.shape, -1))
        return picked.unflatten(2, (-1, *vector))


def _blend(lines: Tensor, at: np.ndarray) -> Tensor:
    """Interpolate B×n×3×m lines at B×k positions below n − 1, giving float B×k×3×m.

    A weighted bag of two whole lines is several times faster on a CPU than `grid_sample`.
    """
    count, length, *line = lines.shape
    before = at.astype(int)
    share = (at - before).astype(np.float32)
    before += length * np.arange(count)[:, None]
    pairs, weights = (
        upload(np.stack(two, axis=2).reshape(-1, 2), lines.device)
        for two in ((before, before + 1), (1 - share, share))
    )
    table = lines.contiguous().float().view(count * length, -1)
    blended = embedding_bag(pairs, table, mode="sum", per_sample_weights=weights)
    return blended.view(*at.shape, *line)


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
    target: np.ndarray,
    y: np.ndarray,
    x: np.ndarray,
    corners: list[list[int]],
    size: tuple[int, int],
) -> list[int]:
    """The first corner whose crop no class dominates, or else the last.

    The scaled target consists of the rows `y` and the columns `x`.
    """
    for top, left in corners[:-1]:
        crop = np.asarray(target).take(y[top : top + size[0]], 0).take(x[left : left + size[1]], 1)
        counts = np.bincount(crop.ravel())[:IGNORE].tolist()
        if max(counts) < DOMINANT_SHARE * sum(counts):
            return [top, left]
    return corners[-1]
