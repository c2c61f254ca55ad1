"""Semantic segmentation and human parts: cross-entropy and mean intersection over union."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from fedtap.tasks.base import Meter, Task
from fedtap.tasks.label import IGNORE
from fedtap.tasks.pooling import PooledMeter, log_frequencies, per_valid_pixel

BLOCK = 8192
"""Pixels whose logits fit in a core's cache."""


class Segmentation(Task):
    metric = "mIoU"

    @property
    def outputs(self) -> int:
        return len(self.label.classes)

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        total = functional.cross_entropy(
            prediction, target.long(), ignore_index=IGNORE, reduction="sum"
        )
        return per_valid_pixel(total, target != IGNORE)

    def prior(self, labels: Tensor) -> Tensor:
        return log_frequencies(labels, self.outputs)

    def meter(self, thresholds: int = 99, threads: int = 1) -> Meter:
        return MeanIoU()


class Parts(Segmentation):
    class Options(Task.Options):
        weight: float = Field(default=2.0, gt=0)

    needs_foreground = True

    def adjust(self, target: Tensor, scale: Tensor, flipped: Tensor) -> Tensor:
        """A crop that misses every part is ignored altogether."""
        has_part = ((target != 0) & (target != IGNORE)).any(dim=(1, 2), keepdim=True)
        return target.masked_fill(~has_part, IGNORE)


class MeanIoU(PooledMeter):
    """The mean is over the classes in the truth, so it is over the same ones for every model."""

    keys = ("mIoU", "score")

    def count(self, prediction: Tensor, target: Tensor) -> tuple[int, np.ndarray]:
        """Pixels by true and predicted class."""
        classes = prediction.shape[1]
        pairs = best_class(prediction).int().add_(target.flatten(), alpha=classes)
        counts = pairs.bincount(minlength=classes**2)[: classes**2].cpu().numpy()
        return counts.sum(), counts.reshape(classes, classes)

    def metrics(self) -> tuple[float, ...]:
        hits, true = self.sums.diagonal(), self.sums.sum(axis=1)
        union = true + self.sums.sum(axis=0) - hits
        mean = 100 * np.mean(hits[true > 0] / union[true > 0])
        return mean, mean


def best_class(prediction: Tensor) -> Tensor:
    """`argmax(dim=1).flatten()`, which PyTorch does not vectorise on the CPU."""
    if not prediction.is_cpu:
        return prediction.argmax(dim=1).flatten()
    classes = prediction.shape[1]
    rank = np.arange(classes, 0, -1, dtype=np.uint8)[:, None]  # the first class wins a tie
    best = []
    for image in prediction.flatten(2).numpy():
        for start in range(0, image.shape[1], BLOCK):
            logits = np.ascontiguousarray(image[:, start : start + BLOCK])
            best.append(((logits == logits.max(axis=0)).view(np.uint8) * rank).max(axis=0))
    return torch.from_numpy(classes - np.concatenate(best))
