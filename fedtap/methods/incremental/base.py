"""What class-incremental methods have in common."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, cast

import torch
from torch import Tensor

from fedtap.data.curriculum import Curriculum
from fedtap.methods.base import Client, Message, Method
from fedtap.methods.vectors import combine
from fedtap.models.classifier import Classifier
from fedtap.models.learner import Batch

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone


class StagedClient(Client, Protocol):
    """What a method may use of a client in a class-incremental run."""

    stage: int
    """From 0."""
    samples: int
    """Training images in this stage."""
    steps: int
    """Batches in `batches()`."""

    def batches(self, epochs: int | None = None) -> Iterator[Batch]:
        """That many shuffled passes over the stage's images; `stages.epochs` if unset."""

    def features(self, extract: Callable[[Any], Tensor]) -> Batch:
        """What `extract` makes of all the stage's images, unaugmented, and their classes."""

    def feature_batches(
        self, extract: Callable[[Any], Tensor], plain: Batch, epochs: int | None = None
    ) -> Iterator[Batch]:
        """`batches` through `extract`; without augmentation, rows of its `features`, `plain`."""


def classifier(client: Client) -> Classifier:
    return cast(Classifier, client.learner.network)


def data_shares(uploads: dict[int, Message]) -> Tensor:
    """p_i: each participant's part of this round's training images."""
    samples = torch.stack([upload["samples"] for upload in uploads.values()]).double()
    return samples / samples.sum()


class StagedMethod(Method):
    """Keeps one global copy of each shared part, moved by the updates' mean by sample count."""

    needs_stages = True
    keeps_start = False
    reports: ClassVar[tuple[str, ...]] = ("samples",)

    @property
    def curriculum(self) -> Curriculum:
        assert self.federation.curriculum
        return self.federation.curriculum

    @property
    def backbone(self) -> "Backbone":
        assert self.federation.backbone
        return self.federation.backbone()

    def fresh_network(self) -> Any:
        """One that no client owns."""
        return self.initial_network(self.federation.client_tasks[0])

    def prepare(self) -> None:
        self.state["global"] = {part: self.initial[part].clone() for part in self.shares}

    def open_round(
        self, round: int, participants: Sequence[int], arrivals: Sequence[int]
    ) -> dict[int, Message]:
        """All clients start from the same weights and take part in every round."""
        return {}

    def aggregate(self, round: int, uploads: dict[int, Message]) -> dict[int, Message]:
        self.state["global"] = self.merge(round, uploads)
        return dict.fromkeys(uploads, self.state["global"])

    def merge(self, round: int, uploads: dict[int, Message]) -> Message:
        """The next global model, which every client downloads."""
        return {part: self.average(part, uploads) for part in self.shares}

    def average(self, part: str, uploads: dict[int, Message]) -> Tensor:
        step = combine(self.weights(uploads), [upload[part] for upload in uploads.values()])
        return step.add_(self.state["global"][part])

    def weights(self, uploads: dict[int, Message]) -> Tensor:
        """Of each participant's update in `average`."""
        return data_shares(uploads)

    def upload(self, client: Any) -> Message:
        return super().upload(client) | {"samples": torch.tensor(client.samples)}
