"""A fixed set of labelled images, served in batches to one network."""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedtap.data.classes import CropSettings
from fedtap.data.crops import central_crops, random_crops
from fedtap.data.dataset import Split
from fedtap.data.transfer import upload
from fedtap.federation.scenario import Scenario
from fedtap.models.classifier import Classifier, FrozenClassifier, Queried
from fedtap.models.learner import Batch, Predictor


class Album:
    """A frozen backbone's class tokens of the unaugmented images are computed once.

    That is done for all images, in order and in fixed batches, so their bits do not depend on
    which batch asks first, on the actor, or on a resume.
    """

    def __init__(
        self,
        scenario: Scenario,
        data: Split,
        indices: np.ndarray,
        labels: np.ndarray,
        predictor: Predictor,
    ) -> None:
        assert isinstance(predictor.network, Classifier)
        assert isinstance(scenario.data.augment, CropSettings)
        self._predictor, self._network = predictor, predictor.network
        self._data, self._indices, self._labels = data, indices, labels
        self._size, self._augment = scenario.data.size, scenario.data.augment
        self._device = self._network.task.device
        self.is_augmented = self._augment.is_random
        size = scenario.train.batch_size
        self.steps = max(1, min(-(-len(indices) // size), len(indices) // min(size, 2)))
        """Batches in a pass. Their sizes differ by one at most, and none is a lone image."""

    def __len__(self) -> int:
        return len(self._indices)

    def in_order(self) -> Iterator[Batch]:
        """Every image once, unaugmented."""
        return map(self._plain, self._cut(np.arange(len(self))))

    def orders(self, rng: np.random.Generator, epochs: int) -> list[np.ndarray]:
        """The positions in each batch of so many shuffled passes."""
        return [some for _ in range(epochs) for some in self._cut(rng.permutation(len(self)))]

    def shuffled(self, rng: np.random.Generator, epochs: int) -> Iterator[Batch]:
        """For training, so augmented."""
        for some in self.orders(rng, epochs):
            if self.is_augmented:
                crops = random_crops(self._read(some), self._size, self._augment, rng, self._device)
                yield Batch(self._prepare(crops), self._target(some))
            else:
                yield self._plain(some)

    @cached_property
    def _queries(self) -> Tensor:
        batches = self._cut(np.arange(len(self)))
        return torch.cat([self._prepare(self._pixels(some)).query for some in batches])

    def _plain(self, some: np.ndarray) -> Batch:
        images: Any
        if isinstance(self._network, FrozenClassifier):
            images = Queried(partial(self._pixels, some), self._queries[some])
        else:
            images = self._pixels(some)
        return Batch(images, self._target(some))

    @torch.no_grad()
    def _prepare(self, pixels: Tensor) -> Any:
        with self._predictor.autocast():
            return self._network.prepare(pixels)

    def _pixels(self, some: np.ndarray) -> Tensor:
        return central_crops(self._read(some), self._size, self._device)

    def _read(self, some: np.ndarray) -> Sequence[np.ndarray]:
        return [self._data.get("image", index) for index in self._indices[some]]

    def _target(self, some: np.ndarray) -> Tensor:
        return upload(self._labels[some], self._device)

    def _cut(self, order: np.ndarray) -> list[np.ndarray]:
        return np.array_split(order, self.steps)
