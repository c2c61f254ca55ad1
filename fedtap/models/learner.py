"""A network with its optimiser."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from fedtap.models.flat import FlatWeights
from fedtap.models.network import Network, Output
from fedtap.tasks.base import Task


class Batch(NamedTuple):
    images: Tensor
    target: Tensor


Penalty = Callable[[Batch, Output], Tensor | None]


class Learner:
    """Trains a network on one task with AdamW, whose moments last from round to round."""

    def __init__(self, network: Network, task: Task, weight_decay: float, mixed: bool) -> None:
        self.network, self.task = network, task
        self.weights = FlatWeights(network)
        self.weight_decay, self.mixed = weight_decay, mixed
        self._mean = torch.zeros_like(self.weights.vector)
        self._square = torch.zeros_like(self._mean)
        self._steps = self._mean.new_zeros(())

    def autocast(self) -> torch.autocast:
        return torch.autocast(self._mean.device.type, torch.bfloat16, enabled=self.mixed)

    def fit(self, batches: Iterable[Batch], rate: float, penalty: Penalty | None = None) -> float:
        """Take one step per batch, and return the mean weighted task loss, without the penalty."""
        self.network.train()
        gradient = self.weights.attach_gradient()
        losses = []
        for batch in batches:
            with self.autocast():
                output = self.network(batch.images)
            loss = self.task.options.weight * self.task.loss(output.prediction, batch.target)
            extra = penalty(batch, output) if penalty else None
            (loss if extra is None else loss + extra).backward()
            self._step(gradient, rate)
            gradient.zero_()
            losses.append(loss.detach())
        self.weights.release_gradient()
        return torch.stack(losses).mean().item()

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        if self.network.training:
            self.network.eval()
        with self.autocast():
            return self.network(images).prediction

    def state(self) -> dict[str, Tensor]:
        """Views of everything that training changes."""
        return {
            "weights": self.weights.vector.detach(),
            "adamw_mean": self._mean,
            "adamw_square": self._square,
            "adamw_steps": self._steps,
            **{
                name: tensor
                for name, tensor in self.network.state_dict().items()
                if name not in self.weights.tensors
            },
        }

    def load_state(self, state: dict[str, Any]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])

    def _step(self, gradient: Tensor, rate: float) -> None:
        adamw(
            [self.weights.vector.detach()],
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
            weight_decay=self.weight_decay,
            maximize=False,
        )
