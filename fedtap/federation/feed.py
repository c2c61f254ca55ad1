"""A client's training batches."""

import math
from collections.abc import Iterator

import torch

from fedtap.data.augment import training_batch
from fedtap.federation.setup import Setup
from fedtap.federation.timeline import Member
from fedtap.models.learner import Batch
from fedtap.seeding import generator

AUGMENTED_PIXELS = 1 << 18
"""Small images are augmented several batches at a time, up to this many pixels."""


class Feed:
    def __init__(self, setup: Setup, member: Member, device: torch.device) -> None:
        self._setup, self._member, self._device = setup, member, device
        self._shard = setup.shard(member)
        self.steps = setup.steps

    def batches(self, round: int) -> Iterator[Batch]:
        """They depend on the seed, the client and the round, but not on the method."""
        scenario, data, member = self._setup.scenario, self._setup.dataset.train, self._member
        size, label = scenario.train.batch_size, scenario.label_of(member.task)
        drawn = self._shard.draw(round, self.steps * size)
        rng = generator(scenario.seed, "augment", member.id, round)
        at_once = size * max(1, AUGMENTED_PIXELS // (size * math.prod(scenario.data.size)))
        for first in range(0, len(drawn), at_once):
            chunk = drawn[first : first + at_once]
            images, targets = training_batch(
                [data.get("image", index) for index in chunk],
                [data.get(label, index) for index in chunk],
                self._setup.tasks[member.task],
                scenario.data,
                rng,
                self._device,
                self._shard.look(round),
            )
            yield from map(Batch, images.split(size), targets.split(size))
