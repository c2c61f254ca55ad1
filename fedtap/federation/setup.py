"""A scenario brought together with its data: each client's shard, and the scored splits."""

from functools import cached_property

import numpy as np

from fedtap.data import partition
from fedtap.data.dataset import Dataset, Split
from fedtap.data.shard import Shard
from fedtap.data.splits import varies
from fedtap.errors import InputError
from fedtap.federation.cast import Cast
from fedtap.federation.scenario import Scenario
from fedtap.federation.timeline import Member, members
from fedtap.seeding import generator


def class_label(scenario: Scenario) -> str | None:
    """The segmentation whose dominant class groups images, if the scenario needs one."""
    by_class = scenario.data.partition == "dirichlet"
    if not by_class and not any(member.drift.classes for member in members(scenario)):
        return None
    for name, label in sorted(scenario.source.labels.items()):
        if label.kind == "semseg":
            return name
    key = "data.partition=dirichlet" if by_class else "drift.classes"
    raise InputError(f"{key}: this needs a label of kind semseg, and {scenario.data.name} has none")


def needed_fields(scenario: Scenario) -> list[str]:
    if scenario.stages:
        return []
    labels = scenario.source.labels
    names = {scenario.label_of(task) for task in scenario.tasks}
    fields = {*names, *(labels[name].truth for name in names), class_label(scenario)}
    return sorted(field for field in fields if field)


def samples_per_round(scenario: Scenario, images: int) -> int:
    """For this many training images, the hold-out aside; refused if it would give no step."""
    if scenario.clients > images:
        raise InputError(
            f"clients_per_task={scenario.clients_per_task}: {scenario.clients} clients cannot "
            f"share {images} training images. Use fewer clients, or a smaller data.holdout."
        )
    samples = scenario.train.samples_per_round or images // scenario.clients
    if samples < scenario.train.batch_size:
        raise InputError(
            f"train.batch_size={scenario.train.batch_size}: a client draws only {samples} samples "
            "a round, so it would take no step. Lower it, or raise train.samples_per_round."
        )
    return samples


class Setup(Cast):
    """Every process of a run builds its own, and all come out the same."""

    def __init__(self, scenario: Scenario, dataset: Dataset) -> None:
        super().__init__(scenario)
        self.dataset = dataset
        self.training, self.held_out = partition.hold_out(
            len(dataset.train), scenario.data.holdout, dataset.train.pictures
        )
        self.splits = ("holdout", "test") if len(self.held_out) else ("test",)
        self.class_names: tuple[str, ...] = ()
        """Of a classifier's outputs."""

    @cached_property
    def samples_per_round(self) -> int:
        return samples_per_round(self.scenario, len(self.training))

    @cached_property
    def steps(self) -> int:
        return self.samples_per_round // self.scenario.train.batch_size

    def shard(self, member: Member) -> Shard:
        indices = self.usable(member.task, self.dataset.train, self._shares[member.id])
        classes = None if self._classes is None else self._classes[indices]
        scenario = self.scenario
        return Shard(indices, classes, member.drift, scenario.seed, member.id, scenario.rounds)

    def scored_images(self, task: str, split: str, whole: bool) -> tuple[Split, np.ndarray]:
        """All of `holdout` or `test`, or the subset behind the curves, which no seed changes."""
        data = self.dataset.test if split == "test" else self.dataset.train
        indices = self.usable(
            task, data, np.arange(len(data)) if split == "test" else self.held_out
        )
        if not whole:
            indices = np.sort(
                generator(0, "subset").permutation(indices)[: self.scenario.eval.subset]
            )
        return data, indices

    def usable(self, task: str, data: Split, indices: np.ndarray) -> np.ndarray:
        if not self.tasks[task].needs_foreground:
            return indices
        return indices[data.dominant(self.scenario.label_of(task))[indices] >= 0]

    def check(self) -> None:
        """Raise an `InputError` unless every client has images to train on and be scored on."""
        scenario = self.scenario
        samples_per_round(scenario, len(self.training))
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
        self.method().check()

    @cached_property
    def _classes(self) -> np.ndarray | None:
        label = class_label(self.scenario)
        return self.dataset.train.dominant(label) if label else None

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
