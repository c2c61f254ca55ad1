"""A client's side of a round."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fedtap.federation.heads import averages_heads
from fedtap.members import Member, learning_rate
from fedtap.methods.base import Method
from fedtap.methods.compression import expanded, is_packed, nbytes
from fedtap.methods.messages import STATISTICS, STEP, Message
from fedtap.models import batch_norm
from fedtap.models.flat import dot
from fedtap.models.joint import JointLearner
from fedtap.models.learner import Batch, Learner
from fedtap.models.network import seeded
from fedtap.optimisers import client as client_optimiser
from fedtap.optimisers.server import step_alone
from fedtap.problems.base import Metrics, Problem, Scoring


@dataclass
class ClientState:
    """All that a client is. The first three last from round to round, and are checkpointed."""

    learners: dict[str, Any]
    memory: dict[str, Tensor] = field(default_factory=dict)
    server_moments: dict[str, Any] = field(default_factory=dict)
    """Of the server's optimiser, where that acts on the client's own steps."""
    start: dict[str, Tensor] = field(default_factory=dict)
    """Between rounds, the downloads that shared parts still equal. Clients share those."""
    private_start: dict[str, dict[str, Tensor]] = field(default_factory=dict)
    """By track: the other parts that the server's optimiser acts on, as the round began."""
    unread: dict[str, Tensor] = field(default_factory=dict)
    """Views of the trained parts whose updates the server has yet to read."""

    def lasting(self) -> list[Any]:
        return [self.learners, self.memory, self.server_moments]


class Trained(NamedTuple):
    loss: float
    message: Message
    attributes: dict[str, Any]
    """Of its `Upload`."""
    downloaded: Sequence[str] = ()
    """The parts whose start was their latest download."""


class Client:
    """A task's networks, with one client's state loaded into them."""

    def __init__(self, problem: Problem, method: Method, task: str, device: torch.device) -> None:
        self._problem, self._method, self.task_name, self.device = problem, method, task, device
        train = problem.scenario.train
        self.learners = {
            track: Learner(
                method.initial_network(task).to(device),
                problem.tasks[task],
                train.precision == "bfloat16",
                partial(client_optimiser.step, train),
            )
            for track in method.tracks
        }
        shared = {part: self.learner.network.train().get_submodule(part) for part in method.shares}
        self._normed = {
            part: module
            for part, module in shared.items()
            if method.shares_statistics and batch_norm.is_trained(module)
        }
        self._state = ClientState({})
        self.memory, self.start = self._state.memory, self._state.start

    def load(self, member: Member, round: int, state: ClientState) -> None:
        self._member, self.id, self.round, self._state = member, member.id, round, state
        self.memory, self.start = state.memory, state.start
        for name in ("loader", "rate"):
            vars(self).pop(name, None)
        for track, learner in self.learners.items():
            learner.load_state(state.learners[track])

    def state(self) -> ClientState:
        self._state.learners = {track: learner.state() for track, learner in self.learners.items()}
        self._state.memory, self._state.start = self.memory, self.start
        return self._state

    # What a method may use

    @property
    def learner(self) -> Learner:
        return self.learners[self._method.tracks[0]]

    @property
    def scored(self) -> Learner:
        return self.learners[self._method.tracks[-1]]

    @cached_property
    def loader(self) -> Any:
        return self._problem.loader(self._member, self.round, self.learner)

    @cached_property
    def rate(self) -> float:
        scenario = self._problem.scenario
        return learning_rate(scenario.train, self.round, scenario.rounds, self._member)

    @property
    def stage(self) -> int:
        return self._problem.stage(self.round)

    @property
    def samples(self) -> int:
        return self.loader.samples

    @property
    def steps(self) -> int:
        return len(self.loader.orders())

    def batches(self, epochs: int | None = None) -> Iterator[Batch]:
        return self.loader.batches(epochs)

    def features(self, extract: Callable) -> Batch:
        return self.loader.features(extract)

    def feature_batches(self, extract: Callable, plain: Batch, epochs: int | None = None) -> Any:
        return self.loader.feature_batches(extract, plain, epochs)

    # What the round loop asks for

    def train(
        self,
        leaves_updates: bool = False,
        beside: Sequence["Client"] = (),
        work: Callable[["Client"], float] | None = None,
    ) -> list[Trained]:
        """Trains this task, and those `beside` it on the same encoder.

        If it `leaves_updates`, the messages are empty: the server reads them from its state.
        `work` stands in for the method's `train`.
        """
        method, tasks = self._method, [self, *beside]
        downloaded = [task._begin() for task in tasks]
        versions = [(start, start._version) for task in tasks for start in task.start.values()]
        with (
            seeded(self._problem.scenario.seed, "train", self.id, self.round),
            self._problem.computing(),
        ):
            losses = self._train_with(beside) if beside else [float((work or method.train)(self))]
            messages = [{} if leaves_updates else on_cpu(method.upload(task)) for task in tasks]
        if any(start._version != version for start, version in versions):
            raise ValueError("the method changes client.start, which clients share. Use a clone.")
        return [
            Trained(loss, message, task._finish(loss, message, leaves_updates), own)
            for task, loss, message, own in zip(tasks, losses, messages, downloaded, strict=True)
        ]

    def inherit(self, other: "Client") -> None:
        """Go on with the encoder that this client trained for another of its tasks."""
        for track, learner in self.learners.items():
            learner.network.encoder.load_state_dict(
                other.learners[track].network.encoder.state_dict()
            )
        for track, moments in other._state.server_moments.items():
            if "encoder" in moments:
                self._state.server_moments.setdefault(track, {})["encoder"] = moments["encoder"]
        if "decoder" not in self._method.shares:
            self.memory.update(other.memory)
        self.start.pop("encoder", None)

    def receive(self, message: Message, ends_round: bool) -> None:
        method, scenario, state = self._method, self._problem.scenario, self._state
        for track, start in state.private_start.items():
            moments = state.server_moments.setdefault(track, {})
            step_alone(scenario.server, self.learners[track].weights, start, moments)
        state.private_start, state.unread = {}, {}
        weights = self.learner.weights
        message = {
            n: expanded(t) if n.removesuffix(STEP) in weights.parts or is_packed(t) else t
            for n, t in message.items()
        }
        head = message.pop("head", None) if averages_heads(method) else None
        is_plain = type(method).receive is Method.receive  # so a part equals its download
        for learner in () if is_plain else self.learners.values():
            learner.network.train()  # whatever mode the client before has left it in
        if message:
            with seeded(scenario.seed, "receive", self.id, self.round):
                method.receive(self, message)
        if head is not None:
            weights["head"].copy_(head)
        known = ({} if ends_round else self.start) | message
        self.start = {
            part: known[part]
            for part in method.shares
            if part in known and part + STEP not in message
            if is_plain or weights[part].equal(known[part].to(weights[part]))
        }

    def score(self, splits: Sequence[str], when: Scoring) -> dict[str, Metrics]:
        with self._problem.computing():
            return {s: self._problem.score(self._member, self.scored, s, when) for s in splits}

    def _begin(self) -> list[str]:
        """Returns the parts that are as they were downloaded."""
        downloaded = list(self.start)
        self._note_start()
        for learner in self.learners.values():
            self._problem.begin_round(self._member, self.round, learner.network.train())
        return downloaded

    def _train_with(self, beside: Sequence["Client"]) -> list[float]:
        method, alone = self._method, self.learners
        label_of, shares_decoder = self._problem.scenario.label_of, "decoder" in method.shares
        self.loader.others = [(label_of(o.task_name), o.learner.task) for o in beside]
        penalties = [partial(method.penalty, o) if shares_decoder else None for o in beside]
        joint = {
            track: JointLearner(
                own, [*zip((o.learners[track] for o in beside), penalties, strict=True)]
            )
            for track, own in alone.items()
        }
        self.learners = dict(joint)
        try:
            method.train(self)
        finally:
            self.learners = alone
        return joint[method.tracks[-1]].mean_losses

    def _finish(self, loss: float, message: Message, leaves_updates: bool) -> dict[str, Any]:
        """Checks the outcome, and returns the attributes of its `Upload`."""
        method, scenario, weights = self._method, self._problem.scenario, self.learner.weights
        if undeclared := message.keys() - {*method.shares, *method.reports}:
            raise ValueError(f"the method uploads {sorted(undeclared)}, which it keeps private")
        unsent = [
            learner.weights[part]
            for learner in self.learners.values()
            for part in learner.weights.parts
            if learner is not self.learner or part not in message
        ]
        if not math.isfinite(
            loss + sum(float(expanded(t).sum()) for t in [*unsent, *message.values()])
        ):
            raise FloatingPointError("its loss or update is not finite; try a lower train.lr")
        reset = scenario.train.reset_optimizer
        if method.resets_optimizer if reset is None else reset:
            for learner in self.learners.values():
                learner.moments = {}
        self._state.unread = {part: weights[part] for part in method.shares if leaves_updates}
        return self._attributes(message)

    def _note_start(self) -> None:
        shares, weights, known = tuple(self._method.shares), self.learner.weights, self.start
        self.start = {
            p: known[p].to(weights[p]) if p in known else weights[p].clone() for p in shares
        }
        if self._problem.scenario.server.acts_privately(shares):
            shares += ("head",) * averages_heads(self._method)
            for track, learner in self.learners.items():
                private = learner.weights.parts.keys() - (shares if learner is self.learner else ())
                self._state.private_start[track] = {p: learner.weights[p].clone() for p in private}

    def _attributes(self, message: Message) -> dict[str, Any]:
        statistics = {part: batch_norm.statistics(module) for part, module in self._normed.items()}
        weight = self._problem.weight(self._member, self.loader)
        found = {"weight": weight, "statistics": on_cpu(statistics)}
        sent = message | self._state.unread | {p + STATISTICS: t for p, t in statistics.items()}
        if averages_heads(self._method):
            found["head"] = sent["head"] = self.learner.weights["head"].to("cpu", copy=True)
        found["sizes"] = {name: nbytes(tensor) for name, tensor in sent.items()}
        if self._problem.scenario.server.gains and "encoder" in self.start:
            update = self.learner.weights["encoder"] - self.start["encoder"]
            found["length"] = dot(update, update) ** 0.5
        return found


def on_cpu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.detach().cpu() for name, tensor in tensors.items()}
