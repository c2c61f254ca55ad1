"""Trains several tasks on one encoder, by the sum of their losses."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from fedtap.models.learner import Batch, Learner, Penalty
from fedtap.models.network import Output


class JointBatch(Batch):
    others: Sequence[Tensor]
    """The targets of the other tasks."""

    @classmethod
    def of(cls, images: Tensor, target: Tensor, *others: Tensor) -> "JointBatch":
        batch = cls(images, target)
        batch.others = others
        return batch


class JointLearner(Learner):
    """Stands in for the first task's learner. Its encoder runs once, and feeds every decoder."""

    def __init__(self, first: Learner, others: Sequence[tuple[Learner, Penalty | None]]) -> None:
        vars(self).update(vars(first))
        self._others = others
        self._losses: list[Tensor] = []

    @property
    def mean_losses(self) -> list[float]:
        """By task."""
        return torch.stack(self._losses).mean(0).tolist()

    def loss(self, batch: Any) -> tuple[Tensor, Output]:
        loss, output = super().loss(batch)
        losses, penalties = [loss], []
        for (other, penalty), target in zip(self._others, batch.others, strict=True):
            with self.autocast():
                prediction = other.network.decode(output.features, batch.images.shape[-2:])
            losses.append(other.task.options.weight * other.task.loss(prediction, target))
            own = Batch(batch.images, target), Output(prediction, output.features)
            penalties.append(penalty(*own) if penalty else None)
        self._losses.append(torch.stack(losses).detach())
        return torch.stack([*losses, *(p for p in penalties if p is not None)]).sum(), output

    def descend(self, batches: Iterable[Batch], *arguments: Any, **keywords: Any) -> float:
        self._gradients = [other.weights.attach_gradient() for other, _ in self._others]
        loss = super().descend(batches, *arguments, **keywords)
        for other, _ in self._others:
            other.weights.release_gradient()
            other.network.encoder.load_state_dict(self.network.encoder.state_dict())
        return loss

    def step(self, gradient: Tensor, rate: float, part: str = "", decay: float = 0) -> None:
        """The others' optimisers see the encoder's gradient too, in case they go on alone."""
        for (other, _), own in zip(self._others, self._gradients, strict=True):
            own[other.weights.parts["encoder"]] = gradient[self.weights.parts["encoder"]]
            other.step(own, rate, part, decay)
            own.zero_()
        super().step(gradient, rate, part, decay)
