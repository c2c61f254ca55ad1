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
        self.squared_error = 0.0
        self.close = 0

    def add(self, prediction: Tensor, target: Tensor) -> int:
        predicted, truth = prediction.squeeze(1).double().clamp(min=0), target.double()
        valid = (truth > 0) & (truth < self.farthest)
        close = (predicted < DELTA * truth) & (truth < DELTA * predicted)
        self.squared_error += float((predicted - truth).square().where(valid, 0).sum())
        self.close += int((close & valid).count_nonzero())
        return int(valid.count_nonzero())

    def metrics(self) -> tuple[float, ...]:
        accuracy = 100 * self.close / self.pixels
        return sqrt(self.squared_error / self.pixels), accuracy, accuracy
