"""One forward pass before training, to try a network and to size it."""

from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fedtap.config.scenario import Scenario
from fedtap.errors import InputError
from fedtap.models.initial import weights_fingerprint
from fedtap.models.network import Network
from fedtap.models.settings import ModelSettings
from fedtap.provenance import short_name


class Profile(NamedTuple):
    encoder: str
    """What it is called in `fedtap plan`."""
    fingerprint: str
    """Of the pretrained weights, if there are any."""
    weights: int
    activations: int
    """Bytes per image."""
    backbone: int = 0
    """Bytes of a frozen one."""

    @classmethod
    def of(
        cls,
        network: Any,
        model: ModelSettings,
        size: tuple[int, int],
        activations: int,
        dense: bool,
    ) -> "Profile":
        name = short_name(model.name) if model.name else model.encoder
        parameters = network.named_parameters()
        frozen = sum(p.numel() for key, p in parameters if key.startswith(network.borrowed))
        weights = sum(parameter.numel() for parameter in network.parameters()) - frozen
        name += f", frozen ({frozen / 1e6:.2f}M weights per actor)" if frozen else ""
        return cls(name, weights_fingerprint(model, size, dense), weights, activations, 4 * frozen)


@torch.enable_grad()
def activation_bytes(network: Network, image: Any) -> int:
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
        keep(network(image).prediction)
    for parameter in network.parameters():
        kept.pop(parameter.untyped_storage().data_ptr(), None)
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())


def classifier_activations(network: Any, scenario: Scenario) -> int:
    """Bytes per image. Raises an `InputError` if it cannot train on the scenario's batches."""
    try:
        image = network.prepare(torch.zeros(1, 3, *scenario.data.size))
        activations = activation_bytes(network, image)
    except Exception as error:
        raise InputError(
            f"data.size={list(scenario.data.size)}: the encoder cannot take such images "
            f"({error}). Choose another size, or another model.encoder."
        ) from error
    if scenario.train.batch_size == 1:
        check_lone_image(network, image)
    return activations


def check_lone_image(
    network: Network, image: Any, cause: str = "train.batch_size=1", cure: str = "Raise it"
) -> None:
    try:
        deepcopy(network).train()(image)
    except ValueError as error:
        raise InputError(
            f"{cause}: batch norm cannot train on one image ({error}). {cure}."
        ) from error
