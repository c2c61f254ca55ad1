"""One forward pass before training, to try the encoder and to size the network."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fedtap.errors import InputError
from fedtap.federation.cast import Cast
from fedtap.federation.scenario import Scenario
from fedtap.models.classifier import Classifier, FrozenClassifier
from fedtap.models.network import Network
from fedtap.provenance.files import weights_digest


class Rehearsal(NamedTuple):
    fingerprint: str
    """Of the pretrained encoder's weights, if it has any."""
    weights: int
    activations: int
    """Bytes per image."""
    backbone: int = 0
    """Bytes of a frozen one."""


def model_key(scenario: Scenario) -> str:
    """All that a rehearsal depends on, but for the data."""
    staged = scenario.stages and (scenario.stages, scenario.clients, scenario.method)
    return repr((scenario.model, scenario.data.size, scenario.train.batch_size == 1, staged))


def rehearse(cast: Cast, largest: Sequence[int] = (0, 0)) -> Rehearsal:
    """`largest` is the greatest height and width among the images that will be scored."""
    if cast.scenario.stages:
        return _rehearse_classifier(cast)
    model, size = cast.scenario.model, cast.scenario.data.size
    widest = max(cast.tasks, key=lambda name: cast.tasks[name].outputs)
    network = cast.network(widest).eval()
    height, width = map(max, size, largest)
    try:
        activations = _activations(network, torch.zeros(1, 3, *size))
        if (height, width) != size:
            with torch.no_grad():
                network(torch.zeros(1, 3, height, width))
    except Exception as error:
        raise InputError(
            f"model.encoder={model.encoder}: it cannot take images from {size[0]}×{size[1]} up to "
            f"{height}×{width} ({error}). Choose another, or a data.size that holds every image."
        ) from error
    _check_lone_images(cast, network, torch.zeros(1, 3, *size))
    weights = sum(parameter.numel() for parameter in network.parameters())
    fingerprint = weights_digest([network.encoder] if model.has_weights else [])
    return Rehearsal(fingerprint, weights, activations)


def _rehearse_classifier(cast: Cast) -> Rehearsal:
    """The fingerprint is the same for every method, so that the report compares them."""
    scenario, (task,) = cast.scenario, cast.tasks
    network = cast.method().initial_network(task).eval()
    assert isinstance(network, Classifier)
    try:
        activations = _activations(network, network.prepare(torch.zeros(1, 3, *scenario.data.size)))
    except Exception as error:
        raise InputError(
            f"data.size={list(scenario.data.size)}: the encoder cannot take such images ({error}). "
            "Choose another size, or another model.encoder."
        ) from error
    _check_lone_images(cast, network, network.prepare(torch.zeros(1, 3, *scenario.data.size)))
    pretrained: list[nn.Module] = []
    if scenario.model.has_weights and cast.has_vit:
        pretrained.append(cast.backbone())
    if cast.trained_encoder.has_weights:
        pretrained.append(cast.network(task).encoder)
    weights = sum(p.numel() for p in network.parameters() if p.requires_grad)
    frozen = cast.backbone().parameters() if isinstance(network, FrozenClassifier) else ()
    return Rehearsal(
        weights_digest(pretrained), weights, activations, sum(p.nbytes for p in frozen)
    )


def _check_lone_images(cast: Cast, network: Network, image: Any) -> None:
    if cast.scenario.train.batch_size == 1:
        try:
            deepcopy(network).train()(image)
        except ValueError as error:
            raise InputError(
                f"train.batch_size=1: batch norm cannot train on one image ({error}). Raise it."
            ) from error


@torch.enable_grad()
def _activations(network: Network, images: Any) -> int:
    kept: dict[int, Tensor] = {}

    def keep(tensor: Tensor) -> None:
        kept[tensor.untyped_storage().data_ptr()] = tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda nothing: nothing):
        keep(network(images).prediction)
    for parameter in network.parameters():
        kept.pop(parameter.untyped_storage().data_ptr(), None)
    return sum(tensor.untyped_storage().nbytes() for tensor in kept.values())
