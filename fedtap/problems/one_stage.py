"""What dense prediction and ordinary classification share: who has which images, and when
clients are scored."""

from abc import abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedtap.config.scenario import Scenario
from fedtap.data import partition
from fedtap.data.dataset import Split
from fedtap.data.shard import Shard
from fedtap.errors import InputError
from fedtap.members import Member
from fedtap.models.constant import Constant
from fedtap.models.learner import Predictor
from fedtap.problems.base import Loader, Metrics, Problem, Scoring
from fedtap.problems.profile import check_lone_image
from fedtap.problems.site_images import SiteImages
from fedtap.seeding import generator


class OneStage(Problem):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self._clients = [member for member in self.members if member.id == member.client]
        self._priors: dict[str, Tensor | None] = {}

    @property
    @abstractmethod
    def classes(self) -> np.ndarray | None:
        """Of each training image, if the partition or a drift needs them."""

    @abstractmethod
    def find_prior(self, task: str) -> Tensor | None: ...

    def prior(self, task: str) -> Tensor | None:
        """The best output for one who knows the training labels, and looks at no image."""
        if task not in self._priors:
            self._priors[task] = self.find_prior(task)
        return self._priors[task]

    def usable(self, task: str, data: Split, indices: np.ndarray) -> np.ndarray:
        """Those of these images that a task trains and is scored on."""
        return indices

    def check(self) -> None:
        scenario, data = self.scenario, self.scenario.data
        if self._sites:
            self._sites.check(self.members, scenario.label_of)
        self.samples_per_round(len(self.training))
        if data.partition == "classes":
            assert self.classes is not None
            if data.classes_per_client > (count := len(np.unique(self.classes[self.training]))):
                raise InputError(
                    f"data.classes_per_client={data.classes_per_client}: the data has only "
                    f"{count} classes. Lower it."
                )
        fewest = min(self.members, key=lambda member: len(self._own_images(member)))
        if not (images := len(self._own_images(fewest))):
            raise InputError(self._why_empty(fewest))
        if images == 1 and scenario.train.epochs:
            cause = f"data.partition={data.partition} leaves client {fewest.id} a single image"
            cure = "Use fewer clients or more even shares, or set train.samples_per_round"
            check_lone_image(self.network(fewest.task), torch.zeros(1, 3, *data.size), cause, cure)

    def describe_data(self) -> str:
        scenario, source, train = self.scenario, self.scenario.source, self.scenario.train
        training, held = map(
            len, partition.hold_out(len(source.ids("train")), scenario.data.holdout)
        )
        steps = self.samples_per_round(training) // train.batch_size
        work = f"{steps * train.batch_size} samples a round in {steps} steps"
        is_even = scenario.data.partition == "equal" and self._amounts is None
        return (
            f"Data: {scenario.data.name}, with {training} training, {held} hold-out and "
            f"{len(source.ids('test'))} test images.\nClients: {scenario.clients}, each with "
            f"{training // scenario.clients} images{'' if is_even else ' on average'}, and "
            f"{f'train.epochs={train.epochs}' if train.epochs else work}."
        )

    def weight(self, member: Member, loader: Loader) -> int:
        """Clients that were given unequal amounts count by those, however many they draw."""
        is_unequal = self._amounts is not None or self.scenario.data.partition in (
            "classes",
            "sites",
        )
        return len(self._own_images(member)) if is_unequal else loader.samples

    def scoring(self, member: Member, round: int, aggregated: bool) -> Scoring | None:
        every = self.scenario.eval.every
        is_turn = member.goes_away_after(round) or member.returns_in(round)
        if aggregated == self.scores_aggregated and (is_turn or (every and not round % every)):
            return Scoring(round, round == member.last, aggregated)
        return None

    @property
    def scores_aggregated(self) -> bool:
        is_global = self.schedule.is_sampled or self.scenario.server.average_heads
        return is_global or self.scenario.eval.when == "after-aggregation"

    def score_constant(self, member: Member, device: torch.device) -> Metrics:
        if (prior := self.prior(member.task)) is None:
            return {}
        task = self.tasks[member.task]
        network: Any = Constant(task.constant(prior).to(device), dense=not self.class_names)
        predictor = Predictor(network, task, mixed=False)
        return self.score(member, predictor, "test", Scoring(member.last, final=True))

    def scored_on(self, member: Member) -> Hashable:
        label = self.scenario.label_of(member.task)
        has_own = self._sites and self._sites.has_own_test(member.name, label)
        return member.task, member.name if has_own else ""

    # The division of the images

    @property
    def training(self) -> np.ndarray:
        return self._held_out[0]

    def samples_per_round(self, images: int) -> int:
        """For this many training images, the hold-out aside; refused if it would give no step."""
        train, clients = self.scenario.train, len(self._clients)
        if clients > images:
            raise InputError(
                f"{self._count_key(self.members[0])}: {clients} clients cannot "
                f"share {images} training images. Use fewer clients, or a smaller data.holdout."
            )
        samples = train.samples_per_round or images // clients
        if samples < train.batch_size and not train.epochs:
            raise InputError(
                f"train.batch_size={train.batch_size}: a client draws only {samples} samples "
                "a round, so it would take no step. Lower it, or raise train.samples_per_round."
            )
        return samples

    def shard(self, member: Member) -> Shard:
        indices = self._own_images(member)
        classes = None if self.classes is None else self.classes[indices]
        place = self.scenario.seed, member.client, self.scenario.rounds
        return Shard(indices, classes, member.drift, *place)

    def scored_images(self, member: Member, split: str, whole: bool) -> tuple[Split, np.ndarray]:
        """All of `holdout` or `test`, or the subset behind the curves, which no seed changes."""
        data = self.dataset.test if split == "test" else self.dataset.train
        indices = np.arange(len(data)) if split == "test" else self._held_out[1]
        if self._sites:
            label = self.scenario.label_of(member.task)
            indices = self._sites.scored(member.name, label, split, indices)
        indices = self.usable(member.task, data, indices)
        if not whole:
            indices = generator(0, "subset").permutation(indices)[: self.scenario.eval.subset]
        return data, np.sort(indices)

    def _own_images(self, member: Member) -> np.ndarray:
        """A client with several tasks trains them all on the same images."""
        share, is_alone = (
            self._shares[member.client],
            len(self.schedule.tasks_of(member.client)) == 1,
        )
        return self.usable(member.task, self.dataset.train, share) if is_alone else share

    @cached_property
    def _held_out(self) -> tuple[np.ndarray, np.ndarray]:
        train = self.dataset.train
        return partition.hold_out(len(train), self.scenario.data.holdout, train.pictures)

    @cached_property
    def _shares(self) -> dict[int, np.ndarray]:
        data, seed, clients = self.scenario.data, self.scenario.seed, len(self._clients)
        if self._sites:
            shares = self._sites.shares([member.name for member in self._clients], self.training)
        elif data.partition == "equal":
            shares = partition.equal_shares(self.training, clients, seed, self._amounts)
        else:
            assert self.classes is not None
            images = self.training, self.classes[self.training], clients
            if data.partition == "dirichlet":
                shares = partition.dirichlet_shares(*images, data.alpha, seed)
            else:
                shares = partition.few_class_shares(*images, data.classes_per_client, seed)
        return {member.id: share for member, share in zip(self._clients, shares, strict=True)}

    @cached_property
    def _amounts(self) -> np.ndarray | None:
        """Each client's, unless all are the same."""
        amounts = np.array([member.amount for member in self._clients], float)
        rng = generator(self.scenario.seed, "imbalance")
        amounts *= rng.lognormal(0, self.scenario.data.imbalance, len(amounts))
        return amounts if np.ptp(amounts) else None

    @cached_property
    def _sites(self) -> SiteImages | None:
        source: Any = self.scenario.source
        return SiteImages(source, self.dataset) if source.options.partition == "sites" else None

    def _why_empty(self, member: Member) -> str:
        data, who = self.scenario.data, f"client {member.id}"
        if self._sites:
            return (
                f"the site {member.name} has no training images for {member.task}, the hold-out "
                "aside. Add images, or lower data.holdout."
            )
        if len(self._shares[member.client]):
            return (
                f"{self._count_key(member)}: no image of {who} has {member.task} labels. "
                "Use fewer clients or more images."
            )
        if data.partition == "classes":
            key, cure = f"data.classes_per_client={data.classes_per_client}", "Lower it"
        elif data.imbalance:
            key, cure = f"data.imbalance={data.imbalance}", "Lower it"
        else:
            key, cure = f"tasks.{member.task}, amount={member.amount}", "Raise that amount"
        return f"{key}: it leaves {who} without images. {cure}, or use fewer clients."

    def _count_key(self, member: Member) -> str:
        if count := self.scenario.tasks[member.task].count:
            return f"tasks.{member.task}.count={count}"
        return f"clients_per_task={self.scenario.clients_per_task}"
