"""Dense prediction: each client learns one kind of label map from its share of the images."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedtap.config.scenario import Scenario
from fedtap.data import partition
from fedtap.data.augment import evaluation_batch
from fedtap.data.dataset import Split
from fedtap.data.shard import Shard
from fedtap.data.splits import varies
from fedtap.errors import InputError
from fedtap.models.learner import Predictor
from fedtap.models.network import Network, initial_network
from fedtap.problems import dense_scoring
from fedtap.problems.base import Metrics, Problem, Scoring
from fedtap.problems.dense_loader import DenseLoader
from fedtap.problems.profile import Profile, activation_bytes, check_lone_image
from fedtap.provenance.files import weights_digest
from fedtap.schedule import Member
from fedtap.seeding import generator


class DensePrediction(Problem):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self._shards: dict[int, Shard] = {}

    @property
    def fields(self) -> list[str]:
        names = {self.scenario.label_of(task) for task in self.tasks}
        truths = (task.label.truth for task in self.tasks.values())
        return sorted(field for field in {*names, *truths, self._class_label} if field)

    def check(self) -> None:
        scenario = self.scenario
        self.samples_per_round(len(self.training))
        for member in self.members:
            if not len(self.shard(member).indices):
                raise InputError(
                    f"clients_per_task={scenario.clients_per_task}: no image of client "
                    f"{member.id} has {member.task} labels. Use fewer clients or more images."
                )
        for name, task in self.tasks.items():
            for split in self.splits:
                data, indices = self.scored_images(name, split, whole=True)
                if not varies(data, scenario.label_of(name), task.label, indices):
                    cure = "Raise data.holdout" if split == "holdout" else "Add images"
                    raise InputError(
                        f"tasks.{name}: the {split} images have none of its labels, or one value "
                        f"throughout. {cure}."
                    )

    def describe_data(self) -> str:
        scenario, source, train = self.scenario, self.scenario.source, self.scenario.train
        training, held = map(
            len, partition.hold_out(len(source.ids("train")), scenario.data.holdout)
        )
        steps = self.samples_per_round(training) // train.batch_size
        work = f"{steps * train.batch_size} samples a round in {steps} steps"
        average = " on average" if scenario.data.partition == "dirichlet" else ""
        return (
            f"Data: {scenario.data.name}, with {training} training, {held} hold-out and "
            f"{len(source.ids('test'))} test images.\nClients: {scenario.clients}, each with "
            f"{training // scenario.clients} images{average}, and "
            f"{f'train.epochs={train.epochs}' if train.epochs else work}."
        )

    @property
    def profile_key(self) -> object:
        return self.scenario.model, self.scenario.data.size, self.scenario.train.batch_size == 1

    def profile(self, largest: Sequence[int] = (0, 0)) -> Profile:
        model, size = self.scenario.model, self.scenario.data.size
        network = self.network(max(self.tasks, key=lambda name: self.tasks[name].outputs)).eval()
        image, (height, width) = torch.zeros(1, 3, *size), map(max, size, largest)
        try:
            activations = activation_bytes(network, image)
            if (height, width) != size:
                with torch.no_grad():
                    network(torch.zeros(1, 3, height, width))
        except Exception as error:
            raise InputError(
                f"model.encoder={model.encoder}: it cannot take images from {size[0]}×{size[1]} up "
                f"to {height}×{width} ({error}). Choose another, or a data.size that holds all."
            ) from error
        if self.scenario.train.batch_size == 1:
            check_lone_image(network, image)
        weights = sum(parameter.numel() for parameter in network.parameters())
        fingerprint = weights_digest([network.encoder] if model.has_weights else [])
        return Profile(model.encoder, fingerprint, weights, activations)

    def network(self, task: str) -> Network:
        scenario, names = self.scenario, list(self.tasks)
        place = names.index(task), len(names), self.tasks[task].outputs
        return initial_network(scenario.model, scenario.data.size, scenario.seed, *place)

    def loader(self, member: Member, round: int, predictor: Predictor) -> DenseLoader:
        samples, shard = self.samples_per_round(len(self.training)), self.shard(member)
        data, label = self.dataset.train, self.scenario.label_of(member.task)
        return DenseLoader(self.scenario, data, label, shard, samples, round, predictor)

    def scoring(self, member: Member, round: int, aggregated: bool) -> Scoring | None:
        every, when = self.scenario.eval.every, self.scenario.eval.when
        is_turn = member.goes_away_after(round) or member.returns_in(round)
        if aggregated == (when == "after-aggregation") and (
            is_turn or (every and not round % every)
        ):
            return Scoring(round, round == member.last, aggregated)
        return None

    def score(self, member: Member, predictor: Predictor, split: str, when: Scoring) -> Metrics:
        data, indices = self.scored_images(member.task, split, when.final)
        truth = predictor.task.label.truth or self.scenario.label_of(member.task)
        metrics = dense_scoring.score(self.scenario, predictor, data, indices, truth)
        if when.final and not np.isfinite(metrics["score"]):
            raise FloatingPointError(
                f"its {split} predictions are not finite; try a lower train.lr"
            )
        return metrics

    def predict(self, network: Any, images: list[np.ndarray]) -> Tensor:
        if len(sizes := {image.shape[:2] for image in images}) > 1:
            raise InputError(f"this model takes images of one size, not {sizes}")
        batch, inside = evaluation_batch(images, self.scenario.data.size, network.task.device)
        return network(batch).prediction[:, :, *inside]

    # The division of the images

    @property
    def training(self) -> np.ndarray:
        return self._held_out[0]

    def samples_per_round(self, images: int) -> int:
        """For this many training images, the hold-out aside; refused if it would give no step."""
        scenario, train = self.scenario, self.scenario.train
        if scenario.clients > images:
            raise InputError(
                f"clients_per_task={scenario.clients_per_task}: {scenario.clients} clients cannot "
                f"share {images} training images. Use fewer clients, or a smaller data.holdout."
            )
        samples = train.samples_per_round or images // scenario.clients
        if samples < train.batch_size and not train.epochs:
            raise InputError(
                f"train.batch_size={train.batch_size}: a client draws only {samples} samples "
                "a round, so it would take no step. Lower it, or raise train.samples_per_round."
            )
        return samples

    def shard(self, member: Member) -> Shard:
        if member.id not in self._shards:
            indices = self._usable(member.task, self.dataset.train, self._shares[member.id])
            classes = None if self._classes is None else self._classes[indices]
            place = self.scenario.seed, member.id, self.scenario.rounds
            self._shards[member.id] = Shard(indices, classes, member.drift, *place)
        return self._shards[member.id]

    def scored_images(self, task: str, split: str, whole: bool) -> tuple[Split, np.ndarray]:
        """All of `holdout` or `test`, or the subset behind the curves, which no seed changes."""
        data = self.dataset.test if split == "test" else self.dataset.train
        indices = np.arange(len(data)) if split == "test" else self._held_out[1]
        indices = self._usable(task, data, indices)
        if not whole:
            indices = generator(0, "subset").permutation(indices)[: self.scenario.eval.subset]
        return data, np.sort(indices)

    def _usable(self, task: str, data: Split, indices: np.ndarray) -> np.ndarray:
        if not self.tasks[task].needs_foreground:
            return indices
        return indices[data.dominant(self.scenario.label_of(task))[indices] >= 0]

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, np.ndarray]:
        train = self.dataset.train
        return partition.hold_out(len(train), self.scenario.data.holdout, train.pictures)

    @cached_property
    def _shares(self) -> list[np.ndarray]:
        scenario = self.scenario
        if scenario.data.partition == "equal":
            return partition.equal_shares(self.training, scenario.clients, scenario.seed)
        assert self._classes is not None
        classes, alpha = self._classes[self.training], scenario.data.alpha
        return partition.dirichlet_shares(
            self.training, classes, scenario.clients, alpha, scenario.seed
        )

    @cached_property
    def _classes(self) -> np.ndarray | None:
        return self.dataset.train.dominant(label) if (label := self._class_label) else None

    @property
    def _class_label(self) -> str | None:
        """The segmentation whose dominant class groups images, if the scenario needs one."""
        by_class, data = self.scenario.data.partition == "dirichlet", self.scenario.data.name
        if not by_class and not any(member.drift.classes for member in self.members):
            return None
        for name, label in sorted(self.scenario.source.labels.items()):
            if label.kind == "semseg":
                return name
        key = "data.partition=dirichlet" if by_class else "drift.classes"
        raise InputError(f"{key}: this needs a label of kind semseg, and {data} has none")
