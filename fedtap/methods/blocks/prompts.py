"""Pools of prompts and of attention prefixes for a frozen ViT."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from fedtap.errors import InputError
from fedtap.methods.blocks.pool import KeyValuePool
from fedtap.models.classifier import FrozenClassifier, Queried

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone

EXPERT_BLOCKS = (2, 3, 4)


class PromptPool(KeyValuePool):
    """Values of the `shape` entries×length×width, uniform in [−1, 1]; each query takes its `top`.

    In training, a `batchwise` pool gives the whole batch its most frequent picks.
    """

    def __init__(self, shape: Sequence[int], top: int = 1, batchwise: bool = False) -> None:
        super().__init__(shape[-1], torch.empty(*shape).uniform_(-1, 1))
        self.top, self.batchwise = top, batchwise

    @torch.no_grad()
    def select(self, queries: Tensor) -> Tensor:
        """B×top entries."""
        chosen = self._cosines(queries).topk(self.top).indices
        if not (self.batchwise and self.training):
            return chosen
        votes = chosen.flatten().bincount(minlength=len(self.keys))
        return votes.argsort(descending=True, stable=True)[: self.top].expand_as(chosen)

    def take(self, chosen: Tensor) -> Tensor:
        """B×k entries → their values, B×(k·length)×width."""
        values = self.values.index_select(0, chosen.flatten())
        return values.unflatten(0, chosen.shape).flatten(1, 2)

    def forward(self, queries: Tensor) -> Tensor:
        return self.take(self.select(queries))

    def key_loss(self, queries: Tensor, chosen: Tensor | None = None) -> Tensor:
        """L_key: minus the batch's mean of the summed cosines with the chosen keys."""
        chosen = self.select(queries) if chosen is None else chosen
        return -self._cosines(queries).gather(1, chosen).sum(dim=1).mean()


class PromptedClassifier(FrozenClassifier):
    """Puts the prompts that an image selects before its patches, and reads their mean output."""

    def __init__(self, backbone: "Backbone", outputs: int, pool: PromptPool) -> None:
        super().__init__(backbone, outputs)
        self.pool = pool
        self.read = slice(1, 1 + pool.top * pool.values.shape[1])
        """The output tokens whose mean is the feature."""

    def tokens(self, images: Queried) -> Tensor:
        return self.backbone(images.pixels, self.pool(images.query))

    def prompted(self, images: Queried) -> Tensor:
        return self.tokens(images)[:, self.read].mean(dim=1)

    def encode(self, images: Queried) -> list[Tensor]:
        return [images.query, self.prompted(images)]


def expert_pool(backbone: "Backbone", entries: int, length: int) -> PromptPool:
    """Each entry is a prefix of keys and one of values for each of `EXPERT_BLOCKS`."""
    if backbone.depth <= max(EXPERT_BLOCKS):
        raise InputError(
            f"model.encoder: it has {backbone.depth} blocks, and this method's prefixes need "
            f"{max(EXPERT_BLOCKS) + 1}. Choose a deeper one."
        )
    return PromptPool((entries, len(EXPERT_BLOCKS) * 2 * length, backbone.width))


def by_block(blocks: Sequence[int], prefixes: Tensor) -> dict[int, Tensor]:
    """B×(blocks·2·L)×D, as the backbone takes it."""
    return dict(zip(blocks, prefixes.unflatten(1, (len(blocks), 2, -1)).unbind(1), strict=True))
