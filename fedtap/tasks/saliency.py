"""Salient objects: class-balanced cross-entropy and the maximal F-measure."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fedtap.tasks.base import Meter, Task
from fedtap.tasks.label import IGNORE
from fedtap.tasks.pooling import PooledMeter, f_measure, per_valid_pixel

STEPS = 20
"""The thresholds are 1/20, …, 19/20."""
BETA_SQUARED = 0.3


def foreground_logit(prediction: Tensor) -> Tensor:
    """Its sigmoid is the foreground's softmax probability."""
    background, foreground = prediction.unbind(dim=1)
    return foreground - background


class Saliency(Task):
    class Options(Task.Options):
        weight: float = Field(default=5.0, gt=0)

    metric = "maxF"
    outputs = 2

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        """Each class is weighted by the other's share of the batch."""
        valid, foreground = target != IGNORE, (target == 1).to(prediction.dtype)
        share = per_valid_pixel(foreground.sum(), valid)
        total = functional.binary_cross_entropy_with_logits(
            foreground_logit(prediction),
            foreground,
            weight=(foreground - share).abs() * valid,
            reduction="sum",
        )
        return per_valid_pixel(total, valid)

    def meter(self, thresholds: int = 99, threads: int = 1) -> Meter:
        return MaxF()


class MaxF(PooledMeter):
    keys = ("maxF", "score")

    def __init__(self) -> None:
        super().__init__()
        self.histogram = np.zeros((2, STEPS), np.int64)
        """Pixels by true class and by the number of thresholds that they reach."""

    def add(self, prediction: Tensor, target: Tensor) -> int:
        reached = foreground_logit(prediction).sigmoid_().mul_(STEPS).clamp_(max=STEPS - 1)
        bins = reached.to(torch.uint8).add_(target.clamp(max=2), alpha=STEPS)
        counts = bins.flatten().bincount(minlength=2 * STEPS)[: 2 * STEPS].cpu().numpy()
        self.histogram += counts.reshape(2, STEPS)
        return int(counts.sum())

    def metrics(self) -> tuple[float, ...]:
        false_alarms, hits = self.histogram[:, :0:-1].cumsum(axis=1)
        true = self.histogram[1].sum()
        best = 100 * f_measure(hits, hits + false_alarms, true, BETA_SQUARED).max()
        return best, best
