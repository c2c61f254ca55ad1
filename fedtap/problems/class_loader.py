"""Images with one class each, served in batches to a network."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedtap.config.scenario import Scenario
from fedtap.data.colour import Look
from fedtap.data.crops import central_crops, random_crops
from fedtap.data.dataset import Split
from fedtap.data.features import recurring
from fedtap.data.shard import Shard, cut, in_groups
from fedtap.data.transfer import upload
from fedtap.models.classifier import FrozenClassifier, Queried
from fedtap.models.learner import Batch
from fedtap.seeding import generator

PREPARED_PIXELS = 1 << 17
Extract = Callable[[Any], Tensor]


@dataclass
class ClassImages:
    """A frozen backbone's class tokens of the unchanged images are computed once.

    That is done for all images, in order and in fixed batches, so their bits do not depend on
    which batch asks first, on the actor, or on a resume.
    """

    scenario: Scenario
    data: Split
    indices: np.ndarray
    labels: np.ndarray
    predictor: Any
    queries: list[Tensor]
    """Empty, or those tokens. It is kept from round to round."""

    @property
    def look(self) -> Look | None:
        return None

    @property
    def _recur(self) -> bool:
        return True

    def in_order(self) -> Iterator[Batch]:
        """Every image once, unaugmented."""
        return map(self._plain, self._all)

    def features(self, extract: Extract) -> Batch:
        pairs = [(extract(images), target) for images, target in self.in_order()]
        return Batch(*map(torch.cat, zip(*pairs, strict=True)))

    @property
    def _all(self) -> list[np.ndarray]:
        return cut(np.arange(len(self.indices)), self.scenario.train.batch_size)

    def _plain(self, some: np.ndarray) -> Batch:
        if self.look or not isinstance(self.predictor.network, FrozenClassifier):
            return self._batch(self._pixels(some), some)
        if not self.queries:
            batches = (self._batch(self._pixels(each), each) for each in self._all)
            self.queries.append(torch.cat([batch.images.query for batch in batches]))
        images = Queried(partial(self._pixels, some), self.queries[0][some])
        return Batch(images, upload(self.labels[some], self.predictor.device))

    @torch.no_grad()
    def _batch(self, pixels: Tensor, some: np.ndarray) -> Batch:
        with self.predictor.autocast():
            images = self.predictor.network.prepare(recurring(pixels, self._recur))
        return Batch(images, upload(self.labels[some], pixels.device))

    def _pixels(self, some: np.ndarray) -> Tensor:
        size, device = self.scenario.data.size, self.predictor.device
        return central_crops(self._read(some), size, device, self.look)

    def _read(self, some: np.ndarray) -> np.ndarray | list[np.ndarray]:
        return self.data.take(self.indices[some])


@dataclass
class ClassLoader(ClassImages):
    shard: Shard
    """Of positions within `indices`."""
    round: int
    is_first: bool
    """Whether this is the client's first round with these images."""
    is_counted: bool = False

    @property
    def _recur(self) -> bool:
        return not (self._augment.is_random or self.look or self.is_counted)

    @property
    def look(self) -> Look | None:
        return self.shard.look(self.round)

    @property
    def samples(self) -> int:
        return self.scenario.train.samples_per_round or len(self.indices)

    def orders(self, epochs: int | None = None, rng: Any = None) -> list[np.ndarray]:
        train = self.scenario.train
        epochs = epochs or train.epochs or (None if train.samples_per_round else 1)
        return self.shard.batches(self.round, train.batch_size, epochs, self.samples, rng)

    def batches(self, epochs: int | None = None) -> Iterator[Batch]:
        rng = generator(self.scenario.seed, "order", self.shard.client, self.round)
        orders, scenario = self.orders(epochs, rng), self.scenario
        if self._augment.is_random:
            crop = scenario.data.size, self._augment, rng, self.predictor.device, self.look
            return (self._batch(random_crops(self._read(some), *crop), some) for some in orders)
        if isinstance(self.predictor.network, FrozenClassifier):
            return map(self._plain, orders)
        return self._together(orders)

    def _together(self, orders: list[np.ndarray]) -> Iterator[Batch]:
        """Small images are prepared several batches at a time."""
        pixels = self.scenario.train.batch_size * math.prod(self.scenario.data.size)
        for some in in_groups(orders, pixels, PREPARED_PIXELS):
            batches = self._pixels(np.concatenate(some)).split(list(map(len, some)))
            yield from map(self._batch, batches, some)

    def feature_batches(
        self, extract: Extract, plain: Batch, epochs: int | None
    ) -> Iterator[Batch]:
        if self._augment.is_random:
            return (Batch(extract(images), target) for images, target in self.batches(epochs))
        return (Batch(plain.images[some], plain.target[some]) for some in self.orders(epochs))

    def shorten(self) -> float:
        self.is_counted = True
        self.queries = [*self.queries]  # counting takes other kernels, whose bits must not stay
        if not self.is_first:
            next(self.batches())  # what the first round has computed is not counted again
        return 1

    @property
    def _augment(self) -> Any:
        return self.scenario.data.augment
