"""FedViT: a linear head on a frozen ViT's class token, averaged."""

from typing import Any

from fedtap.methods.incremental.base import StagedMethod
from fedtap.methods.incremental.settings import FedViTSettings
from fedtap.models.classifier import FrozenClassifier
from fedtap.models.network import Network


class FedViT(StagedMethod):
    Options = FedViTSettings
    options: FedViTSettings
    shares = ("decoder",)

    def build(self, task: str) -> Network:
        network = FrozenClassifier(self.backbone, self.curriculum.outputs)
        network.masked = self.options.masked
        return network

    def train(self, client: Any) -> float:
        return client.learner.fit(client.batches(self.options.head_epochs), client.rate)
