"""The whole network of one client."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fedtap.data.features import recurring, recurs
from fedtap.models.decoder import resize
from fedtap.models.encoder import Encoder
from fedtap.seeding import derive_seed


class Output(NamedTuple):
    prediction: Tensor
    """float32 B×outputs×H×W."""
    features: list[Tensor]
    """The encoder's maps, finest first."""


class Network(nn.Module):
    """Its children are the *parts* that methods share or keep private."""

    task: Tensor
    borrowed: ClassVar[tuple[str, ...]] = ("encoder.backbone.",)
    """How the names begin of tensors that clients share and never change, and do not checkpoint."""

    def __init__(self, encoder: Encoder, decoder: Any, head: nn.Module, task: Tensor) -> None:
        super().__init__()
        self.encoder, self.decoder, self.head = encoder, decoder, head
        self.register_buffer("task", task)

    def forward(self, images: Tensor) -> Output:
        """Images of any size are padded at the bottom and right to fit the encoder's stride."""
        height, width = images.shape[-2:]
        size = padded_size((height, width), self.encoder.strides[-1])
        if size != (height, width):
            padded = F.pad(images, (0, size[1] - width, 0, size[0] - height))
            images = recurring(padded, recurs(images))
        features = self.encode(images)
        return Output(self.decode(features, (height, width)), features)

    def decode(self, features: list[Tensor], size: tuple[int, int]) -> Tensor:
        """The prediction for images of this size, from the encoder's maps."""
        # A 1×1 convolution commutes with bilinear upsampling, and is cheaper before it.
        prediction = self.head(self.decoder(features, self.condition(features)))
        prediction = resize(prediction, padded_size(size, self.encoder.strides[-1]))
        return prediction[..., : size[0], : size[1]].float()

    def encode(self, images: Any) -> list[Tensor]:
        return self.encoder(images)

    def condition(self, features: Sequence[Tensor]) -> Tensor:
        """The embedding that modulates the decoder."""
        return self.decoder.embed(self.task)


def padded_size(size: tuple[int, int], stride: int) -> tuple[int, int]:
    """A multiple of the stride, and at least two: instance norm needs more than one pixel."""
    height, width = (max(-(-side // stride), 2) * stride for side in size)
    return height, width


@contextmanager
def seeded(seed: int, purpose: str, *indices: int) -> Iterator[None]:
    """Inside, torch's global generators depend on these arguments alone."""
    cards = [torch.cuda.current_device()] if torch.cuda.is_initialized() else []
    with torch.random.fork_rng(cards):
        value = derive_seed(seed, purpose, *indices)
        torch.default_generator.manual_seed(value)
        if cards:
            torch.cuda.manual_seed(value)
        yield
