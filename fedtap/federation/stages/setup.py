"""A class-incremental scenario brought together with its data."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedtap.data.curriculum import Division
from fedtap.data.dataset import Dataset
from fedtap.federation.cast import Cast
from fedtap.federation.scenario import Scenario
from fedtap.federation.setup import Setup
from fedtap.federation.stages.album import Album
from fedtap.methods.base import Federation
from fedtap.models.learner import Batch, Predictor
from fedtap.models.network import Network


def divide(
    cast: Cast, train: Sequence[str], test: Sequence[str], pictures: np.ndarray | None = None
) -> Division:
    assert cast.curriculum
    data = cast.scenario.data
    return Division(cast.curriculum, train, test, data.holdout, data.alpha, pictures)


class StagedSetup(Setup):
    def __init__(self, scenario: Scenario, dataset: Dataset) -> None:
        super().__init__(scenario, dataset)
        self.division = divide(self, dataset.train.ids, dataset.test.ids, dataset.train.pictures)
        self.class_names = tuple(self.division.names)

    def check(self) -> None:
        self.method().check()

    def federation(self) -> Federation:
        return replace(super().federation(), surrogate=self._surrogate)

    def album(self, client: int, stage: int, split: str, predictor: Predictor) -> Album:
        indices = getattr(self.division.lessons[client][stage], split)
        labels = self.division.labels[indices]
        return Album(self.scenario, self.dataset.train, indices, labels, predictor)

    def _surrogate(self, network: Network, classes: np.ndarray) -> list[Batch]:
        """Dealt out like cards, so that a batch has as many classes as it can."""
        indices = self.division.surrogate[classes].T
        labels = np.tile(np.flatnonzero(classes), len(indices))
        predictor = Predictor(network, next(iter(self.tasks.values())), mixed=False)
        album = Album(self.scenario, self.dataset.test, indices.ravel(), labels, predictor)
        return list(album.in_order())
