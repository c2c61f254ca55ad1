"""A network at work on its task."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from fedtap.models.flat import FlatWeights
from fedtap.models.network import Network, Output
from fedtap.tasks.base import Task


class Batch(NamedTuple):
    images: Any
    target: Tensor


Penalty = Callable[[Batch, Output], Tensor | None]
Optimiser = Callable[[Tensor, Tensor, dict[str, Tensor], float], None]
"""Takes one step, in place, given the weights, their gradient, its own state and the rate."""


class Trainable:
    """A module's flat weights with their optimiser. It can take on any state of its own shape."""

    def __init__(self, module: nn.Module, optimiser: Optimiser) -> None:
        self.weights, self._optimiser = FlatWeights(module), optimiser
        self.moments: dict[str, dict[str, Tensor]] = {}
        """The optimiser's state, for each part that is trained apart or, under "", for all."""
        borrowed = getattr(module, "borrowed", ())
        self._modules = {
            n: m for n, m in module.named_modules() if not f"{n}.".startswith(borrowed)
        }
        self._frozen = {
            name: parameter
            for name, parameter in module.named_parameters()
            if not (parameter.requires_grad or name.startswith(borrowed))
        }

    def state(self) -> dict[str, Any]:
        """Views of everything that training changes."""
        buffers = {
            f"{prefix}.{name}": buffer.detach()
            for prefix, module in self._modules.items()
            for name, buffer in module._buffers.items()
            if buffer is not None
        }
        buffers |= {name: parameter.detach() for name, parameter in self._frozen.items()}
        return {
            "weights": self.weights.vector.detach(),
            "moments": self.moments,
            "buffers": buffers,
        }

    def statistics(self) -> list[Tensor]:
        """The buffers that a forward pass may change by fractions."""
        buffers = (b for module in self._modules.values() for b in module._buffers.values())
        return [buffer for buffer in buffers if buffer is not None and buffer.is_floating_point()]

    def load_state(self, state: dict[str, Any]) -> None:
        """Nothing is copied: from here on, training changes these very tensors."""
        self.weights.view(state["weights"])
        self.moments, buffers = state["moments"], state["buffers"]
        for prefix, module in self._modules.items():
            for name in module._buffers:
                module._buffers[name] = buffers.get(f"{prefix}.{name}")
        for name, parameter in self._frozen.items():
            parameter.data = buffers[name]

    def step(self, gradient: Tensor, rate: float, part: str = "", decay: float = 0) -> None:
        """`gradient` is of all weights. `decay` times the weights is added to it."""
        where = self.weights.parts[part] if part else slice(None)
        weights, gradient = self.weights.vector.detach()[where], gradient[where]
        if decay:
            gradient.add_(weights, alpha=decay)
        self._optimiser(weights, gradient, self.moments.setdefault(part, {}), rate)


class Predictor:
    def __init__(self, network: Network, task: Task, mixed: bool) -> None:
        self.network, self.task, self.mixed = network, task, mixed

    @property
    def device(self) -> torch.device:
        return self.network.task.device

    def autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed)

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
    def __init__(self, network: Network, task: Task, mixed: bool, optimiser: Optimiser) -> None:
        Predictor.__init__(self, network, task, mixed)
        Trainable.__init__(self, network, optimiser)

    def fit(self, batches: Iterable[Batch], rate: float, penalty: Penalty | None = None) -> float:
        """Take one step per batch, and return the mean weighted task loss, without the penalty."""

        def losses(batch: Batch) -> tuple[Tensor, Tensor | None]:
            loss, output = self.loss(batch)
            return loss, penalty(batch, output) if penalty else None

        return self.descend(batches, rate, losses)

    def descend(
        self,
        batches: Iterable[Batch],
        rate: float,
        losses: Callable[[Batch], tuple[Tensor, Tensor | None]],
        parts: Sequence[str] = ("",),
        decay: float = 0,
    ) -> float:
        """`fit` with a loss and a penalty of your own and, if you name some, these parts alone."""
        self.network.train()
        gradient, values = self.weights.attach_gradient(), []
        for batch in batches:
            loss, penalty = losses(batch)
            (loss if penalty is None else loss + penalty).backward()
            for part in parts:
                self.step(gradient, rate, part, decay)
            gradient.zero_()
            values.append(loss.detach())
        self.weights.release_gradient()
        return torch.stack(values).mean().item()
