"""Image classification: cross-entropy and top-1 accuracy."""

from torch import Tensor
from torch.nn import functional

from fedtap.tasks.base import Meter, Task
from fedtap.tasks.pooling import PooledMeter, log_frequencies


class Classification(Task):
    """A prediction is float32 B×classes, and a target is int64 B."""

    metric = "accuracy"

    @property
    def outputs(self) -> int:
        return len(self.label.classes)

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        return functional.cross_entropy(prediction, target)

    def prior(self, labels: Tensor) -> Tensor:
        return log_frequencies(labels, self.outputs)

    def meter(self, thresholds: int = 99, threads: int = 1) -> Meter:
        return Accuracy()


class Accuracy(PooledMeter):
    keys = ("accuracy", "score")

    def count(self, prediction: Tensor, target: Tensor) -> tuple[int, int]:
        return len(target), int((prediction.argmax(dim=1) == target).sum())

    def metrics(self) -> tuple[float, ...]:
        percent = 100 * self.sums / self.pixels
        return percent, percent
