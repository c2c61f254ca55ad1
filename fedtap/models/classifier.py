"""Networks for classification. Their `decoder` is the full-width classifier."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from fedtap.models.network import Network, Output

if TYPE_CHECKING:
    from fedtap.models.backbone import Backbone

EXCLUDED = -1e30
"""The logit of a class that is ruled out. Unlike −∞, it passes for a finite prediction."""


def restrict(logits: Tensor, allowed: Tensor) -> Tensor:
    return logits.float().masked_fill(~allowed, EXCLUDED)


class Classifier(Network):
    """An encoder whose last map is averaged, and a linear layer."""

    current: Tensor
    seen: Tensor
    """Masks of the client's classes: those of its stage, and those of all its stages so far."""

    def __init__(self, encoder: Any, width: int, outputs: int) -> None:
        decoder: Any = nn.Linear(width, outputs)
        super().__init__(encoder, decoder, nn.Identity(), torch.zeros(1))
        self.stage = 0
        self.masked = False
        """Whether training sees the logits of the current classes alone."""
        for name in ("current", "seen"):
            self.register_buffer(name, torch.ones(outputs, dtype=torch.bool))

    def enter(self, stage: int, masks: Tensor) -> None:
        """`masks` is the client's classes in each stage."""
        self.stage = stage
        self.current.copy_(masks[stage])
        self.seen.copy_(masks[: stage + 1].any(dim=0))

    def forward(self, images: Any) -> Output:
        features = self.encode(images)
        logits = self.classify(features[-1]).float()
        is_masked = self.masked and self.training
        return Output(restrict(logits, self.current) if is_masked else logits, features)

    def encode(self, images: Any) -> list[Tensor]:
        """Vectors, B×D each. The last is classified."""
        return [self.encoder(images)[-1].float().mean(dim=(2, 3))]

    def classify(self, features: Tensor, stage: int | None = None) -> Tensor:
        """All logits. `stage` is given where the test reveals which one the images are from."""
        return self.decoder(features)

    def prepare(self, images: Tensor) -> Any:
        """Normalised images as `forward` takes them."""
        return images


class Queried:
    """Images with their unprompted class tokens. The pixels are made only if they are used."""

    def __init__(self, pixels: Callable[[], Tensor], query: Tensor) -> None:
        self._pixels, self.query = pixels, query

    @cached_property
    def pixels(self) -> Tensor:
        return self._pixels()


class FrozenClassifier(Classifier):
    """Reads the class token of a backbone that it shares with other clients."""

    borrowed = ("backbone.",)

    def __init__(self, backbone: "Backbone", outputs: int) -> None:
        super().__init__(nn.Identity(), backbone.width, outputs)
        self.backbone, self.masked = backbone, True

    def encode(self, images: Queried) -> list[Tensor]:
        return [images.query]

    def prepare(self, images: Tensor) -> Queried:
        return Queried(lambda: images, self.backbone.query(images))
