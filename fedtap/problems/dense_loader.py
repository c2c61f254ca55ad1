"""A client's training batches of images and label maps."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedtap.config.scenario import Scenario
from fedtap.data.augment import training_batch
from fedtap.data.dataset import Split
from fedtap.data.shard import Shard
from fedtap.models.learner import Batch, Predictor
from fedtap.seeding import generator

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

    @property
    def samples(self) -> int:
        return len(self.shard.indices) if self.scenario.train.epochs else self.draws

    def orders(self, epochs: int | None = None) -> list[np.ndarray]:
        size, epochs = self.scenario.train.batch_size, epochs or self.scenario.train.epochs
        return self.shard.batches(self.round, size, epochs, self.draws)[: self.most_batches]

    def batches(self, epochs: int | None = None) -> Iterator[Batch]:
        scenario, predictor, orders = self.scenario, self.predictor, self.orders(epochs)
        rng = generator(scenario.seed, "augment", self.shard.client, self.round)
        pixels = scenario.train.batch_size * math.prod(scenario.data.size)
        for first in range(0, len(orders), at_once := max(1, AUGMENTED_PIXELS // pixels)):
            some = orders[first : first + at_once]
            images, targets = training_batch(
                [self.data.get("image", index) for order in some for index in order],
                [self.data.get(self.label, index) for order in some for index in order],
                predictor.task,
                scenario.data,
                rng,
                predictor.device,
                self.shard.look(self.round),
            )
            sizes = list(map(len, some))
            yield from map(Batch, images.split(sizes), targets.split(sizes))

    def shorten(self) -> float:
        sizes, self.most_batches = list(map(len, self.orders())), 1
        return sum(sizes) / sizes[0]
