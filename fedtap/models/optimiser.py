"""AdamW on one flat vector."""

from functools import cached_property

import torch
from torch import Tensor
from torch.optim.adamw import adamw


class AdamW:
    """torch's fused step with explicit state; `torch.optim.AdamW` costs a second to import."""

    def __init__(self, weights: Tensor, weight_decay: float) -> None:
        self._weights, self._weight_decay = weights.detach(), weight_decay
        self._steps = self._weights.new_zeros(())

    @cached_property
    def _mean(self) -> Tensor:
        return torch.zeros_like(self._weights)

    @cached_property
    def _square(self) -> Tensor:
        return torch.zeros_like(self._weights)

    def step(self, gradient: Tensor, rate: float) -> None:
        adamw(
            [self._weights],
            [gradient],
            [self._mean],
            [self._square],
            [],
            [self._steps],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            lr=rate,
            weight_decay=self._weight_decay,
            maximize=False,
        )

    def state(self) -> dict[str, Tensor]:
        """Views of the weights and of all that a step changes with them."""
        return {
            "weights": self._weights,
            "adamw_mean": self._mean,
            "adamw_square": self._square,
            "adamw_steps": self._steps,
        }
