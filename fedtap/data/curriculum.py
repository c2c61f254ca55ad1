"""The `stages` settings, and which classes and images each client meets in each stage."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt, model_validator

from fedtap.data import partition
from fedtap.data.classes import class_of
from fedtap.errors import InputError
from fedtap.models.settings import EncoderSettings
from fedtap.seeding import generator
from fedtap.settings import BadKey, Settings

UNUSED = -1
"""The label of an image whose class no client has, or that is a copy of an earlier one."""


class Convnet(EncoderSettings):
    encoder: str = "resnet18"
    pretrained: bool = False


class StageSettings(Settings):
    count: PositiveInt = 5
    private_classes: NonNegativeInt = 15
    """Of each client, and of no other."""
    public_classes: NonNegativeInt = 25
    """Every client has these, and a share of their images."""
    test_share: float = Field(default=0.3, gt=0, lt=1)
    """Of a client's images in a stage, the part on which it is scored."""
    surrogate: NonNegativeInt = 20
    """Images per class that the server takes from the data set's test split."""
    convnet: Convnet | None = Convnet()
    """What methods without a frozen backbone train, where `model.encoder` is a ViT."""

    @classmethod
    def _hint(cls, unknown: str) -> str:
        return "Did you mean train.epochs?" if unknown == "epochs" else super()._hint(unknown)

    @model_validator(mode="after")
    def _equal_stages(self) -> Self:
        own = self.private_classes + self.public_classes
        if own % self.count or own < 2 * self.count:
            reason = (
                f"a client's {own} classes do not make that many equal stages of two or more. "
                "Change it, stages.private_classes or stages.public_classes"
            )
            raise BadKey("count", self.count, reason)
        return self


class Curriculum:
    """Needs no data: a class is the number of an output. Stages count from 0, rounds from 1."""

    def __init__(
        self, settings: StageSettings, present: Sequence[Sequence[int]], rounds: int, seed: int
    ) -> None:
        """`present` holds the rounds that each client takes part in."""
        self.settings, self.seed, clients = settings, seed, len(present)
        self.rounds_per_stage = rounds // settings.count
        owned = clients * settings.private_classes
        self.outputs = owned + settings.public_classes
        private, public = np.split(generator(seed, "classes").permutation(self.outputs), [owned])
        self.masks = np.zeros((clients, settings.count, self.outputs), bool)
        """Whether a client has a class in a stage."""
        for client, own in enumerate(np.split(private, clients)):
            order = generator(seed, "class order", client).permutation([*own, *public])
            np.put_along_axis(self.masks[client], order.reshape(settings.count, -1), True, axis=1)
        self.attended = [{s: list(r) for s, r in groupby(own, self.stage)} for own in present]
        """Each client's rounds, by stage."""
        attends = np.array([[s in own for s in range(settings.count)] for own in self.attended])
        self.met = self.masks & attends[..., None]
        """`masks` without the stages that a client misses altogether."""

    def stage(self, round: int) -> int:
        return (round - 1) // self.rounds_per_stage

    def current(self, round: int) -> np.ndarray:
        """A mask of the classes that any client has in this round."""
        return np.any(self.met[:, self.stage(round)], axis=0)

    def old(self, round: int) -> np.ndarray:
        """A mask of the classes that any client had in an earlier stage."""
        return np.any(self.met[:, : self.stage(round)], axis=(0, 1))


class Lesson(NamedTuple):
    """A client's images in one stage, as positions in the data set's training split."""

    train: np.ndarray
    holdout: np.ndarray
    test: np.ndarray


class Division:
    """A curriculum applied to a data set's samples. It is refused if any part comes out empty."""

    def __init__(
        self,
        curriculum: Curriculum,
        train: Sequence[str],
        test: Sequence[str],
        holdout: float,
        alpha: float,
        pictures: np.ndarray | None = None,
    ) -> None:
        self._curriculum = curriculum
        self.names = _choose(curriculum, sorted(set(map(class_of, train))))
        """Of the classes, by output."""
        outputs = {name: output for output, name in enumerate(self.names)}
        self.labels, test_labels = (
            np.array([outputs.get(class_of(sample), UNUSED) for sample in ids])
            for ids in (train, test)
        )
        if pictures is not None:
            firsts = np.unique(pictures, return_index=True)[1]
            self.labels[np.setdiff1d(np.arange(len(train)), firsts)] = UNUSED
        self._owners = self._share_out(alpha)
        self._held = partition.hold_out(len(train), holdout, pictures)[1]
        self.lessons = [
            [self._lesson(client, stage) for stage in range(len(stages))]
            for client, stages in enumerate(curriculum.masks)
        ]
        self.surrogate = np.stack([self._surrogate(test_labels, c) for c in outputs.values()])
        """Classes × `stages.surrogate` positions in the data set's test split."""

    def _share_out(self, alpha: float) -> np.ndarray:
        """The client that has each image."""
        owners = np.full(len(self.labels), UNUSED)
        for output, has in enumerate(np.transpose(self._curriculum.masks.any(axis=1))):
            rng, clients = generator(self._curriculum.seed, "shares", output), np.flatnonzero(has)
            images = rng.permutation(np.flatnonzero(self.labels == output))
            owners[images] = clients[partition.dirichlet_cut(rng, len(images), len(clients), alpha)]
        return owners

    def _lesson(self, client: int, stage: int) -> Lesson:
        curriculum = self._curriculum
        classes = np.flatnonzero(curriculum.masks[client, stage])
        own = np.flatnonzero((self._owners == client) & np.isin(self.labels, classes))
        rng = generator(curriculum.seed, "local test", client, stage)
        rest = rng.permutation(np.setdiff1d(own, self._held))
        test, train = np.split(rest, [round(curriculum.settings.test_share * len(rest))])
        lesson = Lesson(np.sort(train), np.intersect1d(own, self._held), np.sort(test))
        where = f"client {client} in stage {stage + 1}, with seed={curriculum.seed}"
        if len(train) < 2 or not len(test):
            raise InputError(
                f"stages.test_share={curriculum.settings.test_share}: {len(train)} training and "
                f"{len(test)} test images are too few for {where}. Add images, give a stage more "
                "classes, or raise data.alpha."
            )
        if len(self._held) and not len(lesson.holdout):
            raise InputError(
                f"data.holdout: it has no image for {where}. Raise it, or set it to 0."
            )
        return lesson

    def _surrogate(self, labels: np.ndarray, output: int) -> np.ndarray:
        images, wanted = np.flatnonzero(labels == output), self._curriculum.settings.surrogate
        if len(images) < wanted:
            raise InputError(
                f"stages.surrogate={wanted}: the test split has only {len(images)} images of "
                f"{self.names[output]}. Lower it, or add images."
            )
        return generator(self._curriculum.seed, "surrogate", output).permutation(images)[:wanted]


def _choose(curriculum: Curriculum, names: list[str]) -> list[str]:
    """As many of the data set's classes as the clients have, in alphabetical order."""
    if curriculum.outputs > len(names):
        settings = curriculum.settings
        raise InputError(
            f"stages.private_classes={settings.private_classes}: {len(curriculum.masks)} clients "
            f"with that many each, and stages.public_classes={settings.public_classes}, need "
            f"{curriculum.outputs} classes, but the data has {len(names)}. Lower one of the two, "
            "or clients_per_task."
        )
    chosen = generator(curriculum.seed, "subset").permutation(len(names))[: curriculum.outputs]
    return [names[index] for index in sorted(chosen)]
