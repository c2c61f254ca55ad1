"""One forward pass before training, to try the encoder and to size the network."""

from collections.abc import Sequence
from hashlib import sha256
from typing import NamedTuple

import torch
from torch import Tensor

from fedtap.errors import InputError
from fedtap.federation.cast import Cast
from fedtap.models.network import Network
from fedtap.models.settings import SMALL


class Rehearsal(NamedTuple):
    fingerprint: str
    """Of the pretrained encoder's weights, if it has any."""
    weights: int
    activations: int
    """Bytes per image."""


def rehearse(cast: Cast, largest: Sequence[int] = (0, 0)) -> Rehearsal:
    """`largest` is the greatest height and width among the images that will be scored."""
    model, size = cast.scenario.model, cast.scenario.data.size
    widest = max(cast.tasks, key=lambda name: cast.tasks[name].outputs)
    network = cast.network(widest).eval()
    height, width = map(max, size, largest)
    try:
        activations = _activations(network, size)
        if (height, width) != size:
            with torch.no_grad():
                network(torch.zeros(1, 3, height, width))
    except Exception as error:
        raise InputError(
            f"model.encoder={model.encoder}: it cannot take images from {size[0]}×{size[1]} up to "
            f"{height}×{width} ({error}). Choose another, or a data.size that holds every image."
        ) from error
    pretrained = model.pretrained and model.encoder != SMALL
    weights = sum(parameter.numel() for parameter in network.parameters())
    return Rehearsal(_fingerprint(network) if pretrained else "", weights, activations)


@torch.enable_grad()
def _activations(network: Network, size: tuple[int, int]) -> int:
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
        keep(network(torch.zeros(1, 3, *size)).prediction)
    for parameter in network.parameters():
        kept.pop(parameter.untyped_storage().data_ptr(), None)
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())


def _fingerprint(network: Network) -> str:
    content = sha256()
    for parameter in network.encoder.parameters():
        content.update(parameter.detach().contiguous().numpy().data)
    return content.hexdigest()[:16]
