"""Salient objects: class-balanced cross-entropy and the maximal F-measure."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fedtap.tasks.base import Meter, Task
from fedtap.tasks.pooling import PooledMeter, binary_loss, f_measure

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
        return binary_loss(foreground_logit(prediction), target)

    def prior(self, labels: Tensor) -> Tensor:
        """The loss gives both classes the same weight in all."""
        return torch.zeros(2)

    def meter(self, thresholds: int = 99, threads: int = 1) -> Meter:
        return MaxF()


class MaxF(PooledMeter):
    keys = ("maxF", "score")

    def count(self, prediction: Tensor, target: Tensor) -> tuple[int, np.ndarray]:
        """Pixels by true class and by the number of thresholds that they reach."""
        reached = foreground_logit(prediction).sigmoid_().mul_(STEPS).clamp_(max=STEPS - 1)
        bins = reached.to(torch.uint8).add_(target.clamp(max=2), alpha=STEPS)
        counts = bins.flatten().bincount(minlength=2 * STEPS)[: 2 * STEPS].cpu().numpy()
        return counts.sum(), counts.reshape(2, STEPS)

    def metrics(self) -> tuple[float, ...]:
        false_alarms, hits = self.sums[:, :0:-1].cumsum(axis=1)
        true = self.sums[1].sum()
        best = 100 * f_measure(hits, hits + false_alarms, true, BETA_SQUARED).max()
        return best, best
