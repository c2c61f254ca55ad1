"""Training some modules with an optimiser that starts afresh."""

from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import torch
from torch import Tensor, nn

Step = TypeVar("Step")


@torch.enable_grad()
def descend(
    modules: Sequence[nn.Module],
    steps: Iterable[Step],
    loss: Callable[[Step], Tensor | tuple[Tensor, Tensor]],
    rate: float,
    weight_decay: float = 0,
) -> float:
    """One Adam step for each of `steps`; returns the mean loss, without a penalty paired to it."""
    parameters = [parameter for module in modules for parameter in module.parameters()]
    optimiser = torch.optim.Adam(parameters, rate, weight_decay=weight_decay, fused=True)
    losses = []
    for step in steps:
        value, penalty = found if isinstance(found := loss(step), tuple) else (found, 0)
        (value + penalty).backward()
        optimiser.step()
        optimiser.zero_grad()
        losses.append(value.detach())
    return torch.stack(losses).mean().item()
