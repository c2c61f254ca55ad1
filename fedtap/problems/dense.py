"""Dense prediction: each client learns one kind of label map from its share of the images."""

import math
from collections.abc import Sequence
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedtap.data.augment import evaluation_batch
from fedtap.data.dataset import Split
from fedtap.data.splits import varies
from fedtap.errors import InputError
from fedtap.members import Member
from fedtap.models.initial import initial_network
from fedtap.models.learner import Predictor
from fedtap.models.network import Network
from fedtap.problems import dense_scoring
from fedtap.problems.base import Metrics, Scoring
from fedtap.problems.dense_loader import DenseLoader
from fedtap.problems.one_stage import OneStage
from fedtap.problems.profile import Profile, activation_bytes, check_lone_image
from fedtap.seeding import generator

PRIOR_IMAGES, PRIOR_PIXELS = 256, 1024
"""A prior comes from about so many pixels of so many training images."""


class DensePrediction(OneStage):
    @property
    def fields(self) -> list[str]:
        names = {self.scenario.label_of(task) for task in self.tasks}
        truths = (task.label.truth for task in self.tasks.values())
        return sorted(field for field in {*names, *truths, self._class_label} if field)

    def check(self) -> None:
        super().check()
        for member in {self.scored_on(member): member for member in self.schedule.scored}.values():
            label, task = self.scenario.label_of(member.task), self.tasks[member.task]
            for split in self.splits:
                data, indices = self.scored_images(member, split, whole=True)
                if not varies(data, label, task.label, indices):
                    cure = "Raise data.holdout" if split == "holdout" else "Add images"
                    whose = f" for {member.name}" * (self.scenario.data.partition == "sites")
                    raise InputError(
                        f"tasks.{member.task}: the {split} images{whose} have none of its labels, "
                        f"or one value throughout. {cure}."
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
                f"{model.key}: it cannot take images from {size[0]}×{size[1]} up "
                f"to {height}×{width} ({error}). Choose another, or a data.size that holds all."
            ) from error
        if self.scenario.train.batch_size == 1:
            check_lone_image(network, image)
        return Profile.of(network, model, size, activations, dense=True)

    def network(self, task: str) -> Network:
        """Without its data, as for a plan or a saved model, the head's start is random."""
        scenario, names = self.scenario, list(self.tasks)
        place = names.index(task), len(names), self.tasks[task].outputs
        network = initial_network(scenario.model, scenario.data.size, scenario.seed, *place)
        bias: Any = network.head.bias
        has_prior = scenario.model.head_start == "prior" and hasattr(self, "dataset")
        if has_prior and bias is not None and (prior := self.prior(task)) is not None:
            bias.detach().copy_(prior)
        return network

    def find_prior(self, task: str) -> Tensor | None:
        data, label = self.dataset.train, self.scenario.label_of(task)
        indices = generator(0, "prior").permutation(self.usable(task, data, self.training))
        own, unlabelled = self.tasks[task], self.tasks[task].fill
        step = max(1, round(math.sqrt(data.sizes.prod(axis=1).mean() / PRIOR_PIXELS)))
        maps = (data.get(label, index)[::step, ::step] for index in indices)
        labelled = (map_[(np.atleast_3d(map_) != unlabelled).any(axis=-1)] for map_ in maps)
        some = list(islice(filter(len, labelled), PRIOR_IMAGES))
        return own.prior(torch.from_numpy(np.concatenate(some))) if some else None

    def loader(self, member: Member, round: int, predictor: Predictor) -> DenseLoader:
        samples, shard = self.samples_per_round(len(self.training)), self.shard(member)
        data, label = self.dataset.train, self.scenario.label_of(member.task)
        return DenseLoader(self.scenario, data, label, shard, samples, round, predictor)

    def score(self, member: Member, predictor: Predictor, split: str, when: Scoring) -> Metrics:
        data, indices = self.scored_images(member, split, when.final)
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

    def usable(self, task: str, data: Split, indices: np.ndarray) -> np.ndarray:
        if not self.tasks[task].needs_foreground:
            return indices
        return indices[data.dominant(self.scenario.label_of(task))[indices] >= 0]

    @cached_property
    def classes(self) -> np.ndarray | None:
        return self.dataset.train.dominant(label) if (label := self._class_label) else None

    @property
    def _class_label(self) -> str | None:
        """The segmentation whose dominant class groups images, if the scenario needs one."""
        by_class, data = (
            self.scenario.data.partition in ("dirichlet", "classes"),
            self.scenario.data.name,
        )
        if not by_class and not any(member.drift.classes for member in self.members):
            return None
        for name, label in sorted(self.scenario.source.labels.items()):
            if label.kind == "semseg":
                return name
        key = f"data.partition={self.scenario.data.partition}" if by_class else "drift.classes"
        raise InputError(f"{key}: this needs a label of kind semseg, and {data} has none")
