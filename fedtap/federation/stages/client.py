"""A client that meets new classes in each stage."""

import math
from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from fedtap.federation import flops
from fedtap.federation.client import Client, Trained
from fedtap.federation.stages.album import Album
from fedtap.federation.stages.setup import StagedSetup
from fedtap.federation.timeline import Member
from fedtap.methods.base import Method
from fedtap.models.classifier import Classifier, restrict
from fedtap.models.learner import Batch
from fedtap.seeding import generator


class StagedClient(Client):
    def __init__(
        self, member: Member, setup: StagedSetup, method: Method, device: torch.device
    ) -> None:
        super().__init__(member, setup, method, device)
        assert setup.curriculum
        self._curriculum = setup.curriculum
        self._masks = torch.from_numpy(setup.curriculum.masks[member.id]).to(device)
        self._album = cache(partial(setup.album, member.id, predictor=self.learner))

    @property
    def stage(self) -> int:
        return self._curriculum.stage(self.round)

    @property
    def samples(self) -> int:
        return len(self._training)

    @property
    def steps(self) -> int:
        return self._curriculum.settings.epochs * self._training.steps

    def batches(self, epochs: int | None = None) -> Iterator[Batch]:
        return self._training.shuffled(self._rng(), epochs or self._curriculum.settings.epochs)

    def features(self, extract: Callable[[Any], Tensor]) -> Batch:
        return _extracted(self._training, extract)

    def feature_batches(
        self, extract: Callable[[Any], Tensor], plain: Batch, epochs: int | None = None
    ) -> Iterator[Batch]:
        album, epochs = self._training, epochs or self._curriculum.settings.epochs
        if album.is_augmented:
            return (Batch(extract(images), target) for images, target in self.batches(epochs))
        orders = album.orders(self._rng(), epochs)
        return (Batch(plain.images[some], plain.target[some]) for some in orders)

    def train(self, whole: bool = True) -> Trained:
        for learner in self.learners.values():
            cast(Classifier, learner.network).enter(self.stage, self._masks)
        return super().train(whole)

    @torch.no_grad()
    def accuracies(self, split: str, stages: list[int]) -> list[tuple[float, float]]:
        """On each of these stages: among all classes seen, and given the stage's identity."""
        network, found = cast(Classifier, self.scored.network).eval(), []
        for stage in stages:
            with self.scored.autocast():
                album = self._album(stage, split)
                features, target = _extracted(album, lambda images: network.encode(images)[-1])
                blind = restrict(network.classify(features), network.seen)
                aware = restrict(network.classify(features, stage), self._masks[stage])
            found.append((self._accuracy(blind, target), self._accuracy(aware, target)))
        return found

    def flops(self) -> int:
        """Of the coming round's training, which a copy of this client goes through whole."""
        twin = self._twin()
        if self.round > 1 and not self._curriculum.follows_stage(self.round):
            next(twin.batches())  # what the stage's first round has computed is not counted again
        return flops.count(twin.train)

    @property
    def _training(self) -> Album:
        return self._album(self.stage, "train")

    def _rate(self) -> float:
        return self._setup.scenario.train.lr

    def _rng(self) -> np.random.Generator:
        return generator(self._setup.scenario.seed, "order", self.id, self.round)

    def _accuracy(self, logits: Tensor, target: Tensor) -> float:
        meter = self.scored.task.meter()
        meter.update(logits, target)
        if not math.isfinite(score := meter.compute()["score"]):
            raise FloatingPointError("its predictions are not finite; try a lower train.lr")
        return score


def _extracted(album: Album, extract: Callable[[Any], Tensor]) -> Batch:
    pairs = [(extract(images), target) for images, target in album.in_order()]
    return Batch(*map(torch.cat, zip(*pairs, strict=True)))
