"""One client: its networks, its data, and its side of a round."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from fedtap.federation import flops
from fedtap.federation.feed import Feed
from fedtap.federation.scoring import score
from fedtap.federation.setup import Setup
from fedtap.federation.timeline import Member, learning_rate
from fedtap.methods.base import Message, Method
from fedtap.models.learner import Batch, Learner
from fedtap.models.network import seeded


class Trained(NamedTuple):
    loss: float
    upload: Message


class Client:
    def __init__(self, member: Member, setup: Setup, method: Method, device: torch.device) -> None:
        self.id, self.task_name, self.device = member.id, member.task, device
        self.round, self.rate = 0, 0.0
        self.start: dict[str, Tensor] = {}
        self.memory: dict[str, Tensor] = {}
        self._download: Message = {}
        self._member, self._setup, self._method = member, setup, method
        train, task = setup.scenario.train, setup.tasks[member.task]
        self.learners = {
            track: Learner(
                method.initial_network(member.task).to(device),
                task,
                train.weight_decay,
                mixed=train.precision == "bfloat16",
            )
            for track in method.tracks
        }

    @property
    def learner(self) -> Learner:
        return self.learners[self._method.tracks[0]]

    @property
    def scored(self) -> Learner:
        return self.learners[self._method.tracks[-1]]

    @cached_property
    def _feed(self) -> Feed:
        return Feed(self._setup, self._member, self.device)

    def batches(self) -> Iterator[Batch]:
        return self._feed.batches(self.round)

    def receive(self, message: Message) -> None:
        if message:
            with seeded(self._setup.scenario.seed, "receive", self.id, self.round):
                self._method.receive(self, message)
        self.start = {}
        self._download = message if vars(type(self._method)).get("borrows_start") else {}

    def train(self, whole: bool = True) -> Trained:
        """Unless the upload is wanted `whole`, it is empty, and the server reads by the `piece`."""
        scenario, method = self._setup.scenario, self._method
        self.rate = self._rate()
        self.start = {part: self._before_training(part) for part in method.shares}
        self._download = {}
        with seeded(scenario.seed, "train", self.id, self.round):
            loss = method.train(self)
            upload = on_cpu(method.upload(self)) if whole else {}
        if undeclared := upload.keys() - {
            *method.shares,
            *method.reports,
            *method.statistics(self),
        }:
            raise ValueError(f"the method uploads {sorted(undeclared)}, which it keeps private")
        if not method.keeps_start:
            self.start = {}
        unsent = [
            learner.weights[part]
            for learner in self.learners.values()
            for part in learner.weights.parts
            if learner is not self.learner or part not in upload
        ]
        if not math.isfinite(loss + sum(float(t.sum()) for t in [*unsent, *upload.values()])):
            raise FloatingPointError("its loss or update is not finite; try a lower train.lr")
        return Trained(float(loss), upload)

    def piece(self, part: str, where: slice) -> Tensor:
        return self.learner.weights[part][where].cpu()

    def _before_training(self, part: str) -> Tensor:
        """A download that replaced the part serves as its copy, and all clients share that one."""
        weights, download = self.learner.weights[part], self._download.get(part)
        return weights.clone() if download is None else download.to(weights)

    def score(
        self, splits: list[str], whole: bool, download: Message | None = None
    ) -> dict[str, dict[str, float]]:
        """The metrics of each split. With a `download`, they are of a copy that has received it."""
        if download:
            twin = self._twin()
            twin.receive(download)
            return twin.score(splits, whole)
        return {
            split: score(self.scored, self._setup, self.task_name, split, whole, self.device)
            for split in splits
        }

    def flops(self) -> int:
        """Of the coming round's training: a copy of this client takes one step of it."""
        twin = self._twin()
        twin._feed.steps = 1
        return self._feed.steps * flops.count(twin.train)

    def model(self) -> dict[str, Tensor]:
        """The weights and buffers of the network that is scored."""
        return on_cpu(self.scored.network.state_dict())

    def state(self) -> dict[str, Any]:
        """Everything that lasts from one round to the next, on the CPU."""
        learners = {track: learner.state() for track, learner in self.learners.items()}
        return {
            "learners": {track: on_cpu(state) for track, state in learners.items()},
            "memory": on_cpu(self.memory),
        }

    def load_state(self, state: dict[str, Any]) -> None:
        for track, learner in self.learners.items():
            learner.load_state(state["learners"][track])
        self.memory = {name: t.to(self.device, copy=True) for name, t in state["memory"].items()}

    def _rate(self) -> float:
        scenario = self._setup.scenario
        return learning_rate(scenario.train, self._member, self.round, scenario.rounds)

    def _twin(self) -> Self:
        twin = type(self)(self._member, self._setup, self._method, self.device)
        twin.load_state(self.state())
        twin.round = self.round
        return twin


def on_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu() for name, tensor in tensors.items()}
