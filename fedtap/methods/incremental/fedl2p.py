"""FedAvg on Learning to Prompt (Wang et al., 2022)."""

from typing import Any

from torch import Tensor

from fedtap.methods.blocks.prompts import PromptedClassifier, PromptPool
from fedtap.methods.incremental.base import StagedMethod
from fedtap.methods.incremental.settings import FedL2PSettings
from fedtap.models.learner import Batch
from fedtap.models.network import Network, Output


class FedL2P(StagedMethod):
    """Averages prompts, keys and head."""

    Options = FedL2PSettings
    options: FedL2PSettings
    shares = ("pool", "decoder")

    def build(self, task: str) -> Network:
        options, width = self.options, self.backbone.width
        shape = options.prompts, options.prompt_length, width
        pool = PromptPool(shape, options.top_k, batchwise=True)
        return PromptedClassifier(self.backbone, self.curriculum.outputs, pool)

    def penalty(self, client: Any, batch: Batch, output: Output) -> Tensor:
        return self.options.key_weight * client.learner.network.pool.key_loss(output.features[0])
