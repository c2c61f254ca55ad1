"""The running statistics of a network's batch-norm layers, and what those layers take in."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn


def layers(network: nn.Module) -> list[Any]:
    return [m for m in network.modules() if isinstance(m, nn.modules.batchnorm._BatchNorm)]


def is_trained(network: nn.Module) -> bool:
    """Whether a forward pass would now change any statistics."""
    return any(layer.training and layer.track_running_stats for layer in layers(network))


def statistics(network: nn.Module) -> Tensor:
    """2×channels: a copy of the means and the variances, layer after layer."""
    found = [torch.stack([layer.running_mean, layer.running_var]) for layer in layers(network)]
    return torch.cat(found, dim=1) if found else torch.zeros(2, 0)


def load_statistics(network: nn.Module, stored: Tensor) -> None:
    start = 0
    for layer in layers(network):
        mean, variance = stored[:, start : (start := start + layer.num_features)]
        layer.running_mean.copy_(mean)
        layer.running_var.copy_(variance)


@contextmanager
def recording(network: nn.Module) -> Iterator[list[Tensor]]:
    """A list that holds, after one forward pass, each layer's input in the order of `layers`."""
    inputs: dict[nn.Module, Tensor] = {}
    maps: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in layers(network):
            hook = layer.register_forward_pre_hook(lambda m, args: inputs.update({m: args[0]}))
            hooks.enter_context(hook)
        yield maps
    maps += [inputs[layer] for layer in layers(network)]
