"""Colour jitter and appearance drift, on float B×3×H×W images whose values run from 0 to 255."""

from colorsys import hsv_to_rgb
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fedtap.data.transfer import upload

Triple = tuple[float, float, float]


@dataclass(frozen=True)
class Look:
    """A change of appearance: each colour channel becomes `gain`·value + `offset`."""

    gain: Triple = (1.0, 1.0, 1.0)
    offset: Triple = (0.0, 0.0, 0.0)

    @classmethod
    def draw(cls, rng: np.random.Generator, strength: float) -> Self:
        """A random colour cast, exposure and coloured haze: absent at strength 0, full at 1.

        What is drawn does not depend on `strength`, so equal generators trace one smooth path.
        """
        cast = np.array(hsv_to_rgb(rng.random(), rng.uniform(0.25, 0.4), 1))
        exposure = rng.uniform(0.75, 1.25)
        haze = 255 * np.array(hsv_to_rgb(rng.random(), rng.uniform(0.2, 0.6), rng.uniform(0.5, 1)))
        clarity = rng.uniform(0.5, 0.65) ** strength
        gain = clarity * (exposure * cast / cast.mean()) ** strength
        return cls(tuple(gain.tolist()), tuple(((1 - clarity) * haze).tolist()))

    def apply_(self, images: Tensor) -> Tensor:
        gain, offset = upload(np.array([self.gain, self.offset], np.float32), images.device)
        return images.mul_(gain[:, None, None]).add_(offset[:, None, None]).clamp_(0, 255)


@dataclass(frozen=True)
class Jitter:
    """One value per image for each step. Values are clipped, but not rounded, after a step."""

    brightness: np.ndarray
    """Added."""
    contrast: np.ndarray
    """Multiplies the values."""
    contrast_first: np.ndarray
    """Whether contrast comes before saturation and hue."""
    saturation: np.ndarray
    """Multiplies the S of HSV."""
    hue: np.ndarray
    """Added to the H of HSV, in turns; at most a third of a turn either way."""

    @classmethod
    def draw(cls, rng: np.random.Generator, count: int) -> Self:
        coins = rng.random((5, count)) < 0.5
        brightness, contrast, saturation, hue = rng.uniform(-1, 1, (4, count)) * coins[:4]
        return cls(32 * brightness, 1 + contrast / 2, coins[4], 1 + saturation / 2, hue * 18 / 180)

    def __getitem__(self, samples: slice) -> Self:
        return type(self)(*(values[samples] for values in vars(self).values()))

    def apply_(self, images: Tensor) -> Tensor:
        steps = [
            self.brightness,
            np.where(self.contrast_first, self.contrast, 1),
            self.saturation,
            self.hue,
            np.where(self.contrast_first, 1, self.contrast),
        ]
        on_device = upload(np.array(steps, np.float32), images.device)[..., None, None, None]
        brightness, before, saturation, hue, after = on_device
        images.add_(brightness).clamp_(0, 255).mul_(before).clamp_(max=255)
        if self.hue.any() or (self.saturation != 1).any():
            _recolour_(images, saturation, hue)
        return images.mul_(after).clamp_(0, 255)


def _recolour_(images: Tensor, saturation: Tensor, turns: Tensor) -> None:
    """A round trip through HSV without branches, which are slow on a CPU."""
    red, green, blue = images.split(1, dim=1)
    value = torch.maximum(torch.maximum(red, green), blue)
    least = torch.minimum(torch.minimum(red, green), blue)
    chroma = value - least
    # In sixths of a turn from red: the way to cyan leads through green or, negative, through blue.
    hue = (green + blue).sub_(red).sub_(least).div_(chroma.clamp(min=1e-6)).add_(1)
    hue.copysign_(green - blue).add_(6 * turns)
    chroma.mul_(saturation).clamp_(max=value)
    # A channel is at `value` within one sixth of its primary, and `chroma` lower beyond two.
    primaries = upload(np.array([0, 2, -2], np.float32), images.device)[:, None, None]
    torch.sub(hue, primaries, out=images).abs_().sub_(3).abs_().clamp_(1, 2).sub_(2)
    torch.addcmul(value, images, chroma, out=images)
