"""AdamW and SGD on one flat vector, with explicit state; `torch.optim`'s take a second to load."""

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from fedtap.optimisers.settings import TrainSettings


def step(
    train: TrainSettings, weights: Tensor, gradient: Tensor, state: dict[str, Tensor], rate: float
) -> None:
    """As torch's optimiser of that name. Changes all three in place; `state` may start empty."""
    if train.optimizer == "sgd":
        if train.weight_decay:
            gradient.add_(weights, alpha=train.weight_decay)
        if train.momentum:
            state["mean"] = state["mean"] if state else torch.zeros_like(weights)
            gradient = state["mean"].mul_(train.momentum).add_(gradient)
        weights.sub_(gradient, alpha=rate)
        return
    if not state:
        state |= {name: torch.zeros_like(weights) for name in ("mean", "square")}
        state["steps"] = weights.new_zeros(())
    adamw(
        [weights],
        [gradient],
        [state["mean"]],
        [state["square"]],
        [],
        [state["steps"]],
        fused=True,
        amsgrad=False,
        beta1=0.9,
        beta2=0.999,
        eps=1e-8,
        lr=rate,
        weight_decay=train.weight_decay,
        maximize=False,
    )
