"""Depth in metres: L1, the root mean squared error and δ₁ accuracy."""

from math import sqrt

from torch import Tensor

from fedtap.tasks.base import Meter, Task
from fedtap.tasks.pooling import PooledMeter, per_valid_pixel

DELTA = 1.25


class Depth(Task):
    metric = "δ₁"
    outputs = 1
    fill = 0

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        valid = target > 0
        return per_valid_pixel(((prediction.squeeze(1) - target).abs() * valid).sum(), valid)

    def prior(self, labels: Tensor) -> Tensor:
        return labels.float().median()[None]

    def meter(self, thresholds: int = 99, threads: int = 1) -> Meter:
        return DepthError(self.label.farthest)

    def adjust(self, target: Tensor, scale: Tensor, flipped: Tensor) -> Tensor:
        """What looks larger is nearer."""
        return target / scale[:, None, None]


class DepthError(PooledMeter):
    keys = ("RMSE", "delta1", "score")

    def __init__(self, farthest: float) -> None:
        super().__init__()
        self.farthest = farthest

    def count(self, prediction: Tensor, target: Tensor) -> tuple[Tensor, tuple[float, int]]:
        predicted, truth = prediction.squeeze(1).double().clamp(min=0), target.double()
        valid = (truth > 0) & (truth < self.farthest)
        close = (predicted < DELTA * truth) & (truth < DELTA * predicted)
        squared_error = float((predicted - truth).square().where(valid, 0).sum())
        return valid.count_nonzero(), (squared_error, int((close & valid).count_nonzero()))

    def metrics(self) -> tuple[float, ...]:
        squared_error, close = self.sums
        accuracy = 100 * close / self.pixels
        return sqrt(squared_error / self.pixels), accuracy, accuracy
