"""FedAvg without training, which leaves only the cost of the exchange."""

import torch
from torch import nn

from fedtap.methods.base import Client
from fedtap.methods.fedavg import FedAvg

STEP = 1e-3


@torch.no_grad()
def nudge(network: nn.Module, client: int) -> float:
    """Move every weight. In place of a loss, return a probe of all tensors, to compare runs by."""
    weights = list(network.parameters())
    for weight in weights:
        weight.add_(STEP * (client + 1))
    return torch.stack([weight[(0,) * weight.ndim] for weight in weights]).mean().item()


class Nudge(FedAvg):
    def train(self, client: Client) -> float:
        return nudge(client.learner.network, client.id)
