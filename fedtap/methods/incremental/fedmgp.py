"""FedMGP (Yu et al., 2024): global input prompts, and local prefixes for each class."""

from typing import TYPE_CHECKING, Any

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from fedtap.methods.blocks.descent import descend
from fedtap.methods.blocks.heads import StageHeads
from fedtap.methods.blocks.prompts import (
    EXPERT_BLOCKS,
    PromptedClassifier,
    PromptPool,
    by_block,
    expert_pool,
)
from fedtap.methods.incremental.fusing import Fusing, task_loss
from fedtap.methods.messages import Uploads
from fedtap.models.classifier import Queried
from fedtap.models.network import Network

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone


class MultiGranular(PromptedClassifier):
    """The local head reads the class token, under the global prompt and a local prefix."""

    def __init__(
        self, backbone: "Backbone", outputs: int, pool: PromptPool, stages: int, length: int
    ) -> None:
        super().__init__(backbone, outputs, pool)
        self.prefixes = expert_pool(backbone, outputs, length)
        self.head: StageHeads = StageHeads(nn.Linear(backbone.width, outputs), stages)

    def localised(self, images: Queried, chosen: Tensor) -> Tensor:
        prefixes = by_block(EXPERT_BLOCKS, self.prefixes.take(chosen))
        return self.backbone(images.pixels, self.pool(images.query).detach(), prefixes)[:, 0]

    def encode(self, images: Queried) -> list[Tensor]:
        return [images.query, self.localised(images, self.prefixes.select(images.query))]

    def classify(self, features: Tensor, stage: int | None = None) -> Tensor:
        return self.head(features, stage)


class FedMGP(Fusing):
    """The server fuses the global pools and refits the global head. Local parts never leave."""

    class Options(Fusing.Options):
        prompts: PositiveInt = 1
        prompt_length: PositiveInt = 15
        prefix_length: PositiveInt = 5
        fusion_epochs: PositiveInt = 5

    options: Options
    shares = ("pool", "decoder")

    def build(self, task: str) -> Network:
        options, curriculum = self.options, self.curriculum
        pool = PromptPool((options.prompts, options.prompt_length, self.backbone.width))
        stages = curriculum.settings.count
        return MultiGranular(self.backbone, curriculum.outputs, pool, stages, options.prefix_length)

    def train(self, client: Any) -> float:
        self.train_prompts(client)
        network: MultiGranular = client.learner.network

        def loss(batch: Any) -> tuple[Tensor, Tensor]:
            own = batch.target[:, None]
            with client.learner.autocast():
                logits = network.classify(network.localised(batch.images, own))
            keys = network.prefixes.key_loss(batch.images.query, own)
            return task_loss(client, logits, batch.target), self.options.key_weight * keys

        mean = client.learner.descend(client.batches(), client.rate, loss, ("prefixes", "head"))
        network.head.keep(client.stage)
        return mean

    def merge(self, round: int, part: str, uploads: Uploads) -> Tensor:
        if part == "pool":
            self._batches = self.surrogate(round)
            return self.fuse(uploads, self._batches)
        batches, (network, weights), start = self._batches, self.scratch, self.state[part]["all"]
        weights["pool"].copy_(self.state["pool"]["all"])
        weights["decoder"].copy_(start + self.average("decoder", uploads))
        with torch.no_grad():
            features = [(network.prompted(images), target) for images, target in batches]
        descend(
            network.decoder,
            self.passes(features),
            lambda batch: F.cross_entropy(network.decoder(batch[0]), batch[1]),
            self.options.fusion_lr,
        )
        return weights["decoder"] - start
