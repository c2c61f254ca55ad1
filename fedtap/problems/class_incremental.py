"""Class-incremental classification: each client meets new classes in each stage."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from fedtap.config.scenario import Scenario
from fedtap.data.crops import central_crops
from fedtap.data.curriculum import Curriculum, Division
from fedtap.data.shard import Shard
from fedtap.errors import InputError
from fedtap.members import Member
from fedtap.methods.base import Federation
from fedtap.models.classifier import Classifier, FrozenClassifier, restrict
from fedtap.models.initial import initial_classifier, weights_fingerprint
from fedtap.models.learner import Batch, Predictor
from fedtap.models.network import Network, seeded
from fedtap.models.settings import ModelSettings
from fedtap.problems.base import Metrics, Problem, Scoring
from fedtap.problems.class_loader import ClassImages, ClassLoader
from fedtap.problems.profile import Profile, classifier_activations
from fedtap.provenance.files import weights_digest
from fedtap.schedule import Schedule
from fedtap.tasks.label import Label

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone

VIEWS = ("", "_aware")
"""The endings of the metrics' names: without the stage's identity, and with it."""


class ClassIncremental(Problem):
    scores_undrawn = False

    def __init__(self, scenario: Scenario) -> None:
        assert scenario.stages
        self.stages, schedule = scenario.stages, Schedule(scenario)
        present = list(map(schedule.rounds_of, schedule.members))
        self.curriculum = Curriculum(self.stages, present, scenario.rounds, scenario.seed)
        self._queries: dict[tuple[int, int, str], list[Tensor]] = defaultdict(list)
        super().__init__(scenario)

    def stage(self, round: int) -> int:
        return self.curriculum.stage(round)

    def label(self, task: str) -> Label:
        return replace(super().label(task), classes=tuple(map(str, range(self.curriculum.outputs))))

    def federation(self) -> Federation:
        return replace(
            super().federation(),
            curriculum=self.curriculum,
            backbone=lambda: self.backbone,
            surrogate=self._surrogate,
        )

    def check(self) -> None:
        self.class_names, train = tuple(self.division.names), self.scenario.train
        if (train.samples_per_round or math.inf) < train.batch_size:
            raise InputError(
                f"train.samples_per_round={train.samples_per_round}: a client would take no step. "
                "Raise it, or lower train.batch_size."
            )
        for member in self.members if self.schedule.is_sampled else ():
            due = set(map(self.stage, member.present))
            if missed := due - self.curriculum.attended[member.id].keys():
                raise InputError(
                    f"clients_per_round={self.scenario.clients_per_round}: client {member.id} is "
                    f"never drawn in stage {min(missed) + 1}, so it could not be scored on that "
                    "stage. Raise it, or raise rounds."
                )

    def describe(self) -> str:
        return (
            f"Stages: {self.stages.count}, of {self.curriculum.rounds_per_stage} rounds and "
            f"{self.curriculum.masks[0, 0].sum()} classes. A client has "
            f"{self.stages.private_classes} private classes and the "
            f"{self.stages.public_classes} public ones."
        )

    def describe_data(self) -> str:
        scenario, source = self.scenario, self.scenario.source
        division = self._divide(source.ids("train"), source.ids("test"))
        sizes = np.array([[list(map(len, lesson)) for lesson in own] for own in division.lessons])
        training, held, tested = sizes.sum(axis=(0, 1))
        return (
            f"Data: {scenario.data.name}, with {len(division.names)} classes in {training} "
            f"training, {held} hold-out and {tested} local test images, and "
            f"{division.surrogate.size} on the server.\nClients: {scenario.clients}, each with "
            f"{sizes[..., 0].min()} to {sizes[..., 0].max()} training images in a stage."
        )

    @property
    def profile_key(self) -> object:
        s = self.scenario
        return s.model, s.data.size, s.train.batch_size == 1, s.stages, s.clients, s.method

    def profile(self, largest: Sequence[int] = (0, 0)) -> Profile:
        """The fingerprint is the same for every method, so that the report compares them."""
        scenario, (task,) = self.scenario, self.tasks
        network: Any = self.method().initial_network(task).eval()
        activations = classifier_activations(network, scenario)
        model, size = self._trained_encoder, scenario.data.size
        shown = scenario.model if isinstance(network, FrozenClassifier) else model
        profile = Profile.of(network, shown, size, activations, dense=False)
        has_backbone = scenario.model.has_weights and self._has_vit
        found = (
            weights_digest([self.backbone] if has_backbone else []),
            weights_fingerprint(model, size, False),
        )
        return profile._replace(fingerprint="".join(found))

    # Networks

    def network(self, task: str) -> Classifier:
        scenario, model, outputs = self.scenario, self._trained_encoder, self.curriculum.outputs
        try:
            return initial_classifier(model, scenario.data.size, scenario.seed, outputs)
        except InputError as error:
            group = "model" if model is scenario.model else "stages.convnet"
            raise InputError(re.sub(r"\bmodel\.(?=\w+=)", f"{group}.", str(error))) from None

    @cached_property
    def backbone(self) -> "Backbone":
        """`model.encoder`, frozen."""
        from fedtap.models.backbone import Backbone

        scenario, model = self.scenario, self.scenario.model
        if not self._has_vit:
            raise InputError(
                f"{model.key}: {scenario.method.name} needs one of timm's vision "
                "transformers, such as vit_base_patch16_224.augreg_in21k."
            )
        with seeded(scenario.seed, "encoder"):
            return Backbone(model, scenario.data.size)

    @property
    def _has_vit(self) -> bool:
        from fedtap.models.backbone import is_vit  # importing timm takes seconds

        return is_vit(self.scenario.model.encoder)

    @property
    def _trained_encoder(self) -> ModelSettings:
        """What a method without prompts trains."""
        model, convnet = self.scenario.model, self.stages.convnet
        is_replaced = convnet and self._has_vit and not model.frozen
        return ModelSettings(**dict(convnet)) if convnet and is_replaced else model

    def begin_round(self, member: Member, round: int, network: Any) -> None:
        network.enter(self.stage(round), torch.from_numpy(self.curriculum.met[member.id]))

    def predict(self, network: Any, images: list[np.ndarray]) -> Tensor:
        """Without the classes that the client never saw."""
        batch = central_crops(images, self.scenario.data.size, network.task.device)
        return restrict(network(network.prepare(batch)).prediction, network.seen)

    # Data

    @cached_property
    def division(self) -> Division:
        train = self.dataset.train
        return self._divide(train.ids, self.dataset.test.ids, train.pictures)

    def _divide(self, train: Sequence[str], test: Sequence[str], pictures: Any = None) -> Division:
        data = self.scenario.data
        return Division(self.curriculum, train, test, data.holdout, data.alpha, pictures)

    def loader(self, member: Member, round: int, predictor: Predictor) -> ClassLoader:
        scenario, stage = self.scenario, self.stage(round)
        images = self._images(member, stage, "train", predictor)
        place = member.drift, scenario.seed, member.id, scenario.rounds
        shard = Shard(np.arange(len(images.labels)), images.labels, *place)
        is_first = round == self.curriculum.attended[member.id][stage][0]
        return ClassLoader(**vars(images), shard=shard, round=round, is_first=is_first)

    def _images(self, member: Member, stage: int, split: str, predictor: Predictor) -> ClassImages:
        indices = getattr(self.division.lessons[member.id][stage], split)
        labels, queries = self.division.labels[indices], self._queries[member.id, stage, split]
        return ClassImages(self.scenario, self.dataset.train, indices, labels, predictor, queries)

    def _surrogate(self, network: Network, classes: np.ndarray) -> list[Batch]:
        """Dealt out like cards, so that a batch has as many classes as it can."""
        indices = self.division.surrogate[classes].T
        labels = np.tile(np.flatnonzero(classes), len(indices))
        predictor = Predictor(network, next(iter(self.tasks.values())), mixed=False)
        images = ClassImages(
            self.scenario, self.dataset.test, indices.ravel(), labels, predictor, []
        )
        return list(images.in_order())

    # Scores

    def scoring(self, member: Member, round: int, aggregated: bool) -> Scoring | None:
        """A client's last round in a stage scores it before the aggregation and after it."""
        final = round == self.curriculum.attended[member.id][self.stage(round)][-1]
        is_curve = aggregated and self.scenario.eval.every and not round % self.scenario.eval.every
        return Scoring(round, final, aggregated) if final or is_curve else None

    def score(self, member: Member, predictor: Predictor, split: str, when: Scoring) -> Metrics:
        attended = self.curriculum.attended[member.id]
        stages = [stage for stage, rounds in attended.items() if rounds[0] <= when.round]
        stages = stages if when.aggregated else sorted({stages[0], stages[-1]})
        pairs = [self.accuracies(member, predictor, split, stage) for stage in stages]
        metrics: Metrics = {}
        for view, values in zip(VIEWS, zip(*pairs, strict=True), strict=True):
            if when.aggregated:
                metrics |= {f"accuracy{view}": values[-1], f"seen_accuracy{view}": fmean(values)}
            else:
                metrics[f"local_accuracy{view}"] = values[-1]
                metrics[f"first_stage_accuracy{view}"] = values[0]
        return metrics | ({"score": metrics["seen_accuracy"]} if when.aggregated else {})

    @torch.no_grad()
    def accuracies(self, member: Member, predictor: Any, split: str, stage: int) -> list[float]:
        """On one stage: among all classes seen, and given the stage's identity."""
        network, images = predictor.network.eval(), self._images(member, stage, split, predictor)
        own = torch.from_numpy(self.curriculum.masks[member.id, stage]).to(predictor.device)
        with predictor.autocast():
            features, target = images.features(lambda batch: network.encode(batch)[-1])
            blind, aware = network.classify(features), network.classify(features, stage)
        meters = [predictor.task.meter() for _ in VIEWS]
        meters[0].update(restrict(blind, network.seen), target)
        meters[1].update(restrict(aware, own), target)
        if not all(map(math.isfinite, found := [meter.compute()["score"] for meter in meters])):
            raise FloatingPointError("its predictions are not finite; try a lower train.lr")
        return found

    def last_round(self, member: Member) -> int:
        return self.schedule.rounds_of(member)[-1]

    def derive(self, metrics: Metrics, earlier: Callable[[str], list[float]]) -> Metrics:
        """Retentions, in percent. A client that had nothing has none."""
        found = {}
        for view in VIEWS:
            if had := earlier(f"local_accuracy{view}"):
                kinds = (
                    ("temporal", "first_stage_accuracy", had[0]),
                    ("spatial", "accuracy", had[-1]),
                )
                for kind, name, base in kinds:
                    if base and name + view in metrics:
                        found[f"{kind}_retention{view}"] = 100 * metrics[name + view] / base
        return found
