"""Many small clients take their steps together, which spares most of each step's overhead.

A stack always has one shape, so a client's numbers do not depend on which others are in it.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from fedtap.federation.client import Client
from fedtap.federation.client_store import ClientStore
from fedtap.federation.tree import copied
from fedtap.methods.base import Method
from fedtap.models.learner import Batch
from fedtap.models.settings import LENETS
from fedtap.models.stack import stacked_logits
from fedtap.optimisers import client as client_optimiser
from fedtap.problems.base import Problem

HEIGHT = 5
FEWEST_CLIENTS = 20
"""In a round. With fewer, each may have a core to itself."""
LARGEST_BATCH = 64
NO_LABEL = -100
PLAIN_HOOKS = ("build", "train", "penalty", "tracks")


def is_stacked(problem: Problem) -> bool:
    """The rule looks at the scenario alone, and never at the machine."""
    scenario, model, train = problem.scenario, problem.scenario.model, problem.scenario.train
    drawn = scenario.clients_per_round or scenario.clients
    return (
        scenario.problem_kind == "classification"
        and model.encoder in LENETS
        and not (model.name or model.frozen or any(task.kind for task in scenario.tasks.values()))
        and (drawn * scenario.clients if drawn < 1 else drawn) >= FEWEST_CLIENTS
        and 2 < train.batch_size <= LARGEST_BATCH
        and train.precision != "bfloat16"
        and all(getattr(scenario.method_class, n) is getattr(Method, n) for n in PLAIN_HOOKS)
    )


@dataclass
class Lane:
    id: int
    weights: Tensor
    moments: dict[str, dict[str, Tensor]]
    rate: float
    steps: int
    batches: Iterator[Batch]
    loss: float = 0

    def hand_over(self, client: Client) -> float:
        client.learner.weights.vector.detach().copy_(self.weights)
        client.learner.moments = self.moments
        return self.loss


def train(store: ClientStore, round: int, ids: Iterable[int]) -> Iterator[Lane]:
    """Each client's weights and moments after the round. The clients themselves do not change."""
    lanes = []
    for id in ids:
        with store.loaded(id, round) as client:
            learner, work = client.learner, (client.rate, client.steps, client.batches())
            lanes.append(Lane(id, learner.weights.vector.detach(), learner.moments, *work))
    lanes.sort(key=lambda lane: -lane.steps)
    for first in range(0, len(lanes), HEIGHT):
        _descend(lanes[first : first + HEIGHT], learner, store.problem.scenario)
        yield from lanes[first : first + HEIGHT]


def _descend(lanes: list[Lane], learner: Any, scenario: Any) -> None:
    """The first lane has the most steps. Empty places hold no labels, and so have no gradient."""
    step, size = partial(client_optimiser.step, scenario.train), scenario.train.batch_size
    weights = lanes[0].weights.new_zeros(HEIGHT, len(lanes[0].weights))
    for lane in lanes:
        lane.weights, lane.moments = copied([lane.weights, lane.moments])
    losses = []
    for number in range(lanes[0].steps):
        active = [lane for lane in lanes if number < lane.steps]
        images = weights.new_zeros(HEIGHT, size, *scenario.data.size, 3).permute(0, 1, 4, 2, 3)
        labels = torch.full((HEIGHT, size), NO_LABEL, device=weights.device)
        for row, lane in enumerate(active):
            own, target = next(lane.batches)
            weights[row], images[row, : len(own)], labels[row, : len(own)] = (
                lane.weights,
                own,
                target,
            )
        leaf = weights.detach().requires_grad_()
        logits = stacked_logits(learner.network, leaf, images)
        each = F.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
        loss = each.view_as(labels).sum(1) / (labels != NO_LABEL).sum(1).clamp(min=1)
        loss = learner.task.options.weight * loss
        (gradients,) = torch.autograd.grad(loss.sum(), leaf)
        for lane, gradient in zip(active, gradients, strict=False):
            step(lane.weights, gradient, lane.moments.setdefault("", {}), lane.rate)
        losses.append(loss.detach())
    for lane, own in zip(lanes, torch.stack(losses, dim=1).tolist(), strict=False):
        lane.loss = sum(own[: lane.steps]) / lane.steps
