"""How losses and metrics pool the valid pixels of many images."""

from abc import ABC, abstractmethod
from math import nan
from typing import ClassVar

import numpy as np
from torch import Tensor


def per_valid_pixel(total: Tensor, valid: Tensor) -> Tensor:
    """Divide a sum over the pixels marked in `valid` by their number; an empty sum stays zero."""
    return total / valid.count_nonzero().clamp(min=1)


def all_finite(values: Tensor) -> bool:
    """A finite sum settles it, far sooner than a mask; only an overflow needs the mask."""
    return bool(values.sum().isfinite() or values.isfinite().all())


def f_measure(
    hits: np.ndarray, predicted: np.ndarray, true: np.ndarray, beta_squared: float = 1.0
) -> np.ndarray:
    """(1 + β²)PR / (β²P + R) from counts, and 0 without hits."""
    return (1 + beta_squared) * hits / np.where(hits > 0, beta_squared * true + predicted, 1)


class PooledMeter(ABC):
    """A meter that reports NaN if it saw no valid pixel, or a prediction that is not finite."""

    keys: ClassVar[tuple[str, ...]]
    """The names of what `metrics` returns, `score` among them."""

    def __init__(self) -> None:
        self.pixels = 0
        self.finite = True

    def update(self, prediction: Tensor, target: Tensor) -> None:
        prediction = prediction.detach()
        self.finite = self.finite and all_finite(prediction)
        if self.finite:
            self.pixels += self.add(prediction, target)

    def compute(self) -> dict[str, float]:
        if not (self.finite and self.pixels):
            return dict.fromkeys(self.keys, nan)
        return dict(zip(self.keys, map(float, self.metrics()), strict=True))

    @abstractmethod
    def add(self, prediction: Tensor, target: Tensor) -> int:
        """Accumulate a batch of finite predictions, and return its number of valid pixels."""

    @abstractmethod
    def metrics(self) -> tuple[float, ...]:
        """The values for `keys`, once there is a valid pixel."""
