"""A client's training batches of images and label maps."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedtap.config.scenario import Scenario
from fedtap.data.augment import training_batch
from fedtap.data.dataset import Split
from fedtap.data.features import recurring
from fedtap.data.shard import Shard, in_groups
from fedtap.models.joint import JointBatch
from fedtap.models.learner import Batch, Predictor
from fedtap.seeding import generator
from fedtap.tasks.base import Task

AUGMENTED_PIXELS = 1 << 18
"""Small images are augmented several batches at a time, up to this many pixels."""


@dataclass
class DenseLoader:
    scenario: Scenario
    data: Split
    label: str
    shard: Shard
    draws: int
    round: int
    predictor: Predictor
    most_batches: int | None = None
    others: Sequence[tuple[str, Task]] = ()
    """The labels and tasks that the client trains on the same images."""

    @property
    def samples(self) -> int:
        return len(self.shard.indices) if self.scenario.train.epochs else self.draws

    def orders(self, epochs: int | None = None) -> list[np.ndarray]:
        size, epochs = self.scenario.train.batch_size, epochs or self.scenario.train.epochs
        return self.shard.batches(self.round, size, epochs, self.draws)[: self.most_batches]

    def batches(self, epochs: int | None = None) -> Iterator[Batch]:
        scenario, predictor, orders = self.scenario, self.predictor, self.orders(epochs)
        rng = generator(scenario.seed, "augment", self.shard.client, self.round)
        pixels, recur = scenario.train.batch_size * math.prod(scenario.data.size), self._recur()
        for some in in_groups(orders, pixels, AUGMENTED_PIXELS):
            read = partial(self._read, np.concatenate(some))
            tensors = training_batch(
                read("image"),
                read(self.label),
                predictor.task,
                scenario.data,
                rng,
                predictor.device,
                self.shard.look(self.round),
                [(read(label), task) for label, task in self.others],
            )
            images, *targets = (tensor.split(list(map(len, some))) for tensor in tensors)
            marked = (recurring(batch, recur) for batch in images)
            yield from map(JointBatch.of if self.others else Batch, marked, *targets)

    def _recur(self) -> bool:
        """Whether its images are at most flipped. Counted FLOPs must not depend on a cache."""
        data = self.scenario.data
        is_changed = data.augment.scale != (1, 1) or data.augment.jitter
        is_cropped = (self.data.sizes[self.shard.indices] > data.size).any()
        return not (is_changed or is_cropped or self.shard.look(self.round) or self.most_batches)

    def _read(self, indices: np.ndarray, field: str) -> list[np.ndarray]:
        return [self.data.get(field, index) for index in indices]

    def shorten(self) -> float:
        sizes, self.most_batches = list(map(len, self.orders())), 1
        return sum(sizes) / sizes[0]
