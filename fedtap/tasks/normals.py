"""Surface normals: L1 between unit vectors, and the mean angle."""

from math import degrees

import torch
from pydantic import Field
from torch import Tensor

from fedtap.tasks.base import Meter, Task
from fedtap.tasks.pooling import PooledMeter, per_valid_pixel

SHORTEST = 1e-6
"""Shorter vectors are divided by this instead of their length, which bounds the gradient."""


def planes(target: Tensor) -> Tensor:
    """B×H×W×3 as contiguous B×3×H×W, where sums over the three channels are far quicker."""
    return target.movedim(-1, 1).contiguous()


def squared_length(vectors: Tensor) -> Tensor:
    return (vectors * vectors).sum(dim=1, keepdim=True)


def unit(vectors: Tensor) -> Tensor:
    return vectors * squared_length(vectors).clamp(min=SHORTEST**2).rsqrt()


class Normals(Task):
    class Options(Task.Options):
        weight: float = Field(default=10.0, gt=0)

    metric = "100 − mErr"
    outputs = 3
    fill = 0

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        truth = planes(target)
        valid = squared_length(truth) > 0
        error = (unit(prediction.contiguous()) - truth).abs()
        return per_valid_pixel((error * valid.to(error.dtype)).sum(), valid)

    def prior(self, labels: Tensor) -> Tensor:
        return unit(labels.double().mean(dim=0, keepdim=True))[0].float()

    def meter(self, thresholds: int = 99, threads: int = 1) -> Meter:
        return MeanAngle()

    def adjust(self, target: Tensor, scale: Tensor, flipped: Tensor) -> Tensor:
        """A mirror turns the component along the row."""
        mirrored = target.clone()
        mirrored[..., 0] *= torch.where(flipped, -1, 1)[:, None, None]
        return mirrored


class MeanAngle(PooledMeter):
    """A predicted zero vector is 90° from any truth."""

    keys = ("mErr", "score")

    def count(self, prediction: Tensor, target: Tensor) -> tuple[Tensor, float]:
        predicted, truth = unit(prediction.contiguous().double()), unit(planes(target).double())
        valid = squared_length(truth) > 0
        apart, along = squared_length(predicted - truth), squared_length(predicted + truth)
        radians = 2 * float((apart.sqrt().atan2(along.sqrt()) * valid).sum())
        return valid.count_nonzero(), radians

    def metrics(self) -> tuple[float, ...]:
        error = degrees(self.sums / self.pixels)
        return error, 100 - error
