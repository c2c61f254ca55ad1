"""Ordinary classification: clients share the training split, and the test split scores them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedtap.config.scenario import Scenario
from fedtap.data.classes import class_of
from fedtap.data.crops import central_crops
from fedtap.data.dataset import Split
from fedtap.data.features import recurring
from fedtap.errors import InputError
from fedtap.members import Member
from fedtap.models.classifier import Classifier
from fedtap.models.initial import initial_classifier
from fedtap.models.learner import Predictor
from fedtap.problems.base import Metrics, Scoring
from fedtap.problems.class_loader import ClassImages, ClassLoader
from fedtap.problems.one_stage import OneStage
from fedtap.problems.profile import Profile, classifier_activations
from fedtap.tasks.label import Label

SCORED_PIXELS = 1 << 18
"""Small images are scored about this many pixels at a time."""


class Classification(OneStage):
    scores_aggregated = True

    def __init__(self, scenario: Scenario, class_names: Sequence[str] = ()) -> None:
        self.class_names = tuple(class_names or _class_names(scenario))
        super().__init__(scenario)

    def label(self, task: str) -> Label:
        return replace(super().label(task), classes=self.class_names)

    def check(self) -> None:
        if len(self.class_names) < 2:
            raise InputError(f"{self.scenario.source.origin('train')} needs two classes or more.")
        if unknown := set(map(class_of, self.dataset.test.ids)) - set(self.class_names):
            raise InputError(
                f"{self.scenario.source.origin('test')} has the class {min(unknown)}, which no "
                "training image has. Name it alike in both splits, or remove it."
            )
        super().check()

    @property
    def profile_key(self) -> object:
        return self.scenario.model, self.scenario.data.size, self.scenario.train.batch_size == 1

    def profile(self, largest: Sequence[int] = (0, 0)) -> Profile:
        network = self.network("").eval()
        activations = classifier_activations(network, self.scenario)
        return Profile.of(network, self.scenario.model, self.scenario.data.size, activations, False)

    def network(self, task: str) -> Classifier:
        scenario, classes = self.scenario, len(self.class_names)
        return initial_classifier(scenario.model, scenario.data.size, scenario.seed, classes)

    def find_prior(self, task: str) -> Tensor | None:
        return self.tasks[task].prior(torch.from_numpy(self.classes[self.training]))

    def loader(self, member: Member, round: int, predictor: Predictor) -> ClassLoader:
        shard, train = self.shard(member), self.dataset.train
        images = ClassImages(
            self.scenario, train, shard.indices, self.classes[shard.indices], predictor, []
        )
        positions = replace(shard, indices=np.arange(len(shard.indices)))
        return ClassLoader(**vars(images), shard=positions, round=round, is_first=True)

    def score(self, member: Member, predictor: Predictor, split: str, when: Scoring) -> Metrics:
        (data, indices), size = (
            self.scored_images(member, split, when.final),
            self.scenario.data.size,
        )
        classes, meter = (
            self._test_classes if split == "test" else self.classes,
            predictor.task.meter(),
        )
        step = max(self.scenario.train.batch_size, SCORED_PIXELS // (size[0] * size[1]))
        for some in np.split(indices, range(step, len(indices), step)):
            images = recurring(central_crops(data.take(some), size, predictor.device))
            meter.update(
                predictor.predict(images), torch.from_numpy(classes[some]).to(predictor.device)
            )
        if not np.isfinite((metrics := meter.compute())["score"]):
            raise FloatingPointError("its predictions are not finite; try a lower train.lr")
        return metrics

    def predict(self, network: Any, images: list[np.ndarray]) -> Tensor:
        return network(
            central_crops(images, self.scenario.data.size, network.task.device)
        ).prediction

    @cached_property
    def classes(self) -> np.ndarray:
        return self._classes_in(self.dataset.train)

    @cached_property
    def _test_classes(self) -> np.ndarray:
        return self._classes_in(self.dataset.test)

    def _classes_in(self, split: Split) -> np.ndarray:
        outputs = {name: output for output, name in enumerate(self.class_names)}
        return np.array([outputs[class_of(sample)] for sample in split.ids])


def _class_names(scenario: Scenario) -> list[str]:
    return sorted(set(map(class_of, scenario.source.ids("train"))))
