"""How losses and metrics pool the valid pixels of many images."""

from abc import ABC, abstractmethod
from math import nan
from typing import Any, ClassVar, SupportsInt

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn import functional

from fedtap.tasks.label import IGNORE


def per_valid_pixel(total: Tensor, valid: Tensor) -> Tensor:
    """Divide a sum over the pixels marked in `valid` by their number; an empty sum stays zero."""
    return total / valid.count_nonzero().clamp(min=1)


def binary_loss(logit: Tensor, target: Tensor, background: float | None = None) -> Tensor:
    """Cross-entropy, weighted by `background` on 0 and by the remainder on 1.

    By default each class is weighted by the other's share of the batch.
    """
    valid, foreground = target != IGNORE, (target == 1).to(logit.dtype)
    share = per_valid_pixel(foreground.sum(), valid) if background is None else background
    total = functional.binary_cross_entropy_with_logits(
        logit, foreground, weight=(foreground - share).abs() * valid, reduction="sum"
    )
    return per_valid_pixel(total, valid)


def log_frequencies(labels: Tensor, classes: int) -> Tensor:
    """Each class is counted once more, so that an unseen one has a finite logit."""
    counts = labels.long().bincount(minlength=classes) + 1
    return (counts / counts.sum()).log()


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
        self.pixels, self.finite = 0, True
        self.sums: Any = 0

    def update(self, prediction: Tensor, target: Tensor) -> None:
        prediction = prediction.detach()
        # A finite sum settles it, far sooner than a mask; only an overflow needs the mask.
        self.finite &= bool(prediction.sum().isfinite() or prediction.isfinite().all())
        if self.finite:
            pixels, sums = self.count(prediction, target)
            self.pixels, self.sums = self.pixels + int(pixels), np.add(self.sums, sums)

    def compute(self) -> dict[str, float]:
        values = self.metrics() if self.finite and self.pixels else [nan] * len(self.keys)
        return dict(zip(self.keys, map(float, values), strict=True))

    @abstractmethod
    def count(self, prediction: Tensor, target: Tensor) -> tuple[SupportsInt, ArrayLike]:
        """A batch's number of valid pixels, and what it adds to `sums`."""

    @abstractmethod
    def metrics(self) -> tuple[float, ...]:
        """The values for `keys`, once there is a valid pixel."""
