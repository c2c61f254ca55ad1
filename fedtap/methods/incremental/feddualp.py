"""FedAvg on DualPrompt (Wang et al., 2022): a general prefix, and an expert one per stage."""

from typing import TYPE_CHECKING, Any

import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from fedtap.methods.blocks.prompts import EXPERT_BLOCKS, PromptPool, by_block, expert_pool
from fedtap.methods.incremental.base import StagedMethod
from fedtap.models.classifier import FrozenClassifier, Queried
from fedtap.models.learner import Batch
from fedtap.models.network import Network, Output

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone

GENERAL_BLOCKS = (0, 1)


class DualPrompted(FrozenClassifier):
    def __init__(self, backbone: "Backbone", outputs: int, stages: int, length: int) -> None:
        super().__init__(backbone, outputs)
        general = torch.empty(1, len(GENERAL_BLOCKS) * 2 * length, backbone.width).uniform_(-1, 1)
        self.general = nn.ParameterList([general])
        self.experts: PromptPool = expert_pool(backbone, stages, length)

    def choose(self, query: Tensor) -> Tensor:
        """B×1: the stage's expert in training, and otherwise the one with the closest key."""
        if self.training:
            return torch.full((len(query), 1), self.stage, device=query.device)
        return self.experts.select(query)

    def encode(self, images: Queried) -> list[Tensor]:
        general = self.general[0].expand(len(images.query), -1, -1)
        expert = self.experts.take(self.choose(images.query))
        prefixes = by_block(GENERAL_BLOCKS, general) | by_block(EXPERT_BLOCKS, expert)
        return [images.query, self.backbone(images.pixels, prefixes=prefixes)[:, 0]]


class FedDualP(StagedMethod):
    class Options(StagedMethod.Options):
        prefix_length: PositiveInt = 5
        key_weight: NonNegativeFloat = 1.0

    options: Options
    shares = ("general", "experts", "decoder")

    def build(self, task: str) -> Network:
        outputs, stages = self.curriculum.outputs, self.curriculum.settings.count
        return DualPrompted(self.backbone, outputs, stages, self.options.prefix_length)

    def penalty(self, client: Any, batch: Batch, output: Output) -> Tensor:
        network, query = client.learner.network, output.features[0]
        return self.options.key_weight * network.experts.key_loss(query, network.choose(query))
