"""What class-incremental methods have in common."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Protocol, cast

from torch import Tensor

from fedtap.data.curriculum import Curriculum
from fedtap.methods.base import Client
from fedtap.methods.fedavg import Averaging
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

    def features(self, extract: Callable[[Any], Tensor]) -> Batch:
        """What `extract` makes of all the stage's images, unaugmented, and their classes."""

    def feature_batches(
        self, extract: Callable[[Any], Tensor], plain: Batch, epochs: int | None = None
    ) -> Iterator[Batch]:
        """`batches` through `extract`; without augmentation, rows of its `features`, `plain`."""


def classifier(client: Client) -> Classifier:
    return cast(Classifier, client.learner.network)


class StagedMethod(Averaging):
    needs = "stages"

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
