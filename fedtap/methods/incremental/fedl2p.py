"""FedAvg on Learning to Prompt (Wang et al., 2022)."""

from typing import Any, Self

from pydantic import NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor

from fedtap.methods.blocks.prompts import PromptedClassifier, PromptPool
from fedtap.methods.incremental.base import StagedMethod
from fedtap.models.learner import Batch
from fedtap.models.network import Network, Output
from fedtap.settings import BadKey


class FedL2P(StagedMethod):
    """Averages prompts, keys and head."""

    class Options(StagedMethod.Options):
        prompts: PositiveInt = 10
        prompt_length: PositiveInt = 5
        top_k: PositiveInt = 5
        key_weight: NonNegativeFloat = 0.1

        @model_validator(mode="after")
        def _enough_prompts(self) -> Self:
            if self.top_k > self.prompts:
                raise BadKey("top_k", self.top_k, f"it exceeds method.prompts={self.prompts}")
            return self

    options: Options
    shares = ("pool", "decoder")

    def build(self, task: str) -> Network:
        options, width = self.options, self.backbone.width
        shape = options.prompts, options.prompt_length, width
        pool = PromptPool(shape, options.top_k, batchwise=True)
        return PromptedClassifier(self.backbone, self.curriculum.outputs, pool)

    def penalty(self, client: Any, batch: Batch, output: Output) -> Tensor:
        return self.options.key_weight * client.learner.network.pool.key_loss(output.features[0])
