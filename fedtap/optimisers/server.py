"""Turns a round's merged update into the step that is taken.

`momentum` is FedAvgM (Hsu et al., 2019); `adam` and `yogi` are Algorithm 2 of Reddi et al., 2021.
"""

from collections.abc import Sequence
from statistics import fmean

import torch
from torch import Tensor

from fedtap.models.flat import FlatWeights, dot
from fedtap.optimisers.settings import ServerSettings
from fedtap.optimisers.whitening import whiten_all


def step(
    server: ServerSettings,
    update: Tensor,
    state: dict[str, Tensor],
    weights: FlatWeights,
    part: str,
    lengths: Sequence[float] = (),
) -> Tensor:
    """`update` is left as it is. `state` may start empty, and is changed in place.

    `lengths` are those of the clients' updates from which this one was merged.
    """
    match server.optimizer:
        case "plain":
            return update * server.rate if server.acts else update
        case "whiten":
            gains = server.gains and part == "encoder" and any(lengths)
            step = update * (server.rate * (gain(update, lengths) if gains else 1))
            if server.spectral_power < 1:
                whiten_all(weights.matrices(part, step), server.spectral_power)
            return step
    if not state:
        state["mean"] = torch.zeros_like(update)
    if server.optimizer == "momentum":
        return state["mean"].mul_(server.momentum).add_(update) * server.rate
    mean, square = state["mean"].lerp_(update, 1 - server.momentum), update.square()
    if "square" not in state:
        state["square"] = torch.full_like(update, server.tau**2)
    change = square - state["square"]
    if server.optimizer == "yogi":
        change.sign_().mul_(square)
    state["square"].add_(change, alpha=1 - server.beta2)
    return (mean * server.rate).div_(state["square"].sqrt().add_(server.tau))


def gain(update: Tensor, lengths: Sequence[float]) -> float:
    """What makes a mixture of N updates as long as their root mean square, but at most √N,
    which is what a mean of orthogonal ones needs."""
    typical = fmean(length**2 for length in lengths)
    return min(typical / (dot(update, update) or 1), len(lengths)) ** 0.5


def step_alone(
    server: ServerSettings, weights: FlatWeights, start: dict[str, Tensor], states: dict
) -> None:
    """Treat the step that these parts have taken since `start`, where no server sees them."""
    for part, before in start.items():
        taken = step(server, weights[part] - before, states.setdefault(part, {}), weights, part)
        torch.add(before, taken, out=weights[part])
