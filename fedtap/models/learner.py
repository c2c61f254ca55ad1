"""A network at work on its task."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from fedtap.models.flat import FlatWeights
from fedtap.models.network import Network, Output
from fedtap.models.optimiser import AdamW
from fedtap.tasks.base import Task


class Batch(NamedTuple):
    images: Tensor
    target: Tensor


Penalty = Callable[[Batch, Output], Tensor | None]


class Trainable:
    """A module's flat weights with their optimiser, whose moments last from round to round."""

    def __init__(self, module: nn.Module, weight_decay: float) -> None:
        self._module = module
        self.weights = FlatWeights(module)
        self.optimiser = AdamW(self.weights.vector, weight_decay)

    def state(self) -> dict[str, Tensor]:
        """Views of everything that training changes."""
        tensors = self._module.state_dict().items()
        return self.optimiser.state() | {n: t for n, t in tensors if n not in self.weights.tensors}

    def load_state(self, state: dict[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(state[name])


class Predictor:
    def __init__(self, network: Network, task: Task, mixed: bool) -> None:
        self.network, self.task, self.mixed = network, task, mixed

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.network.task.device.type, torch.bfloat16, enabled=self.mixed)

    def loss(self, batch: Batch) -> tuple[Tensor, Output]:
        """The weighted task loss, in float32, and the output behind it."""
        with self.autocast():
            output = self.network(batch.images)
        return self.task.options.weight * self.task.loss(output.prediction, batch.target), output

    @torch.no_grad()
    def predict(self, images: Tensor) -> Tensor:
        if self.network.training:
            self.network.eval()
        with self.autocast():
            return self.network(images).prediction


class Learner(Predictor, Trainable):
    def __init__(self, network: Network, task: Task, weight_decay: float, mixed: bool) -> None:
        Predictor.__init__(self, network, task, mixed)
        Trainable.__init__(self, network, weight_decay)

    def state(self) -> dict[str, Tensor]:
        return {n: t for n, t in super().state().items() if not n.startswith(self.network.borrowed)}

    def fit(self, batches: Iterable[Batch], rate: float, penalty: Penalty | None = None) -> float:
        """Take one step per batch, and return the mean weighted task loss, without the penalty."""
        self.network.train()
        gradient = self.weights.attach_gradient()
        losses = []
        for batch in batches:
            loss, output = self.loss(batch)
            extra = penalty(batch, output) if penalty else None
            (loss if extra is None else loss + extra).backward()
            self.optimiser.step(gradient, rate)
            gradient.zero_()
            losses.append(loss.detach())
        self.weights.release_gradient()
        return torch.stack(losses).mean().item()
