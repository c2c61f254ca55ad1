"""Training on the server, with an Adam that starts afresh."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import torch
from torch import Tensor, nn

Step = TypeVar("Step")


@torch.enable_grad()
def descend(
    module: nn.Module, steps: Iterable[Step], loss: Callable[[Step], Tensor], rate: float
) -> None:
    optimiser = torch.optim.Adam(module.parameters(), rate, fused=True)
    for step in steps:
        loss(step).backward()
        optimiser.step()
        optimiser.zero_grad()
