"""FedViT: a linear head on a frozen ViT's class token, averaged."""

from typing import Any

from pydantic import PositiveInt

from fedtap.methods.incremental.base import StagedMethod
from fedtap.models.classifier import FrozenClassifier
from fedtap.models.network import Network


class FedViT(StagedMethod):
    class Options(StagedMethod.Options):
        head_epochs: PositiveInt | None = None
        """In each round; `train.epochs` if unset."""
        masked: bool = False
        """Whether the loss sees the current classes alone, as that of the prompt methods does."""

    options: Options
    shares = ("decoder",)

    def build(self, task: str) -> Network:
        network = FrozenClassifier(self.backbone, self.curriculum.outputs)
        network.masked = self.options.masked
        return network

    def train(self, client: Any) -> float:
        return client.learner.fit(client.batches(self.options.head_epochs), client.rate)
