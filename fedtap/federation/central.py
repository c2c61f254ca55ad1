"""Clients that pool their data to train one multi-task model, in one process or data-parallel."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import zip_longest
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from fedtap.data.features import recurring
from fedtap.federation import flops
from fedtap.federation.client import Trained, on_cpu
from fedtap.federation.executor import blaming
from fedtap.federation.jobs import (
    CountFlops,
    GetModel,
    GetState,
    Inherit,
    Park,
    Receive,
    Score,
    ScoreConstant,
    SetState,
    Train,
)
from fedtap.federation.tree import map_leaves
from fedtap.members import Member, learning_rate
from fedtap.methods.vectors import mean
from fedtap.models.learner import Batch, Predictor, Trainable
from fedtap.models.network import seeded
from fedtap.optimisers import client as client_optimiser
from fedtap.optimisers.server import step_alone
from fedtap.problems.base import Problem

ENCODER = ""
"""Its key among the tasks' decoders."""


class CentralExecutor:
    """Every process gets every job, holds the same model, and answers for its own clients.

    A step's batch is one batch of each participant. Their gradients are summed in client order,
    so the number of processes changes nothing.
    """

    def __init__(self, problem: Problem, device: str, rank: int = 0, processes: int = 1) -> None:
        self._problem, self._device, self._rank, self._processes = problem, device, rank, processes
        train = problem.scenario.train
        networks = {task: problem.network(task).to(device) for task in problem.tasks}
        encoder = next(iter(networks.values())).encoder
        optimiser = partial(client_optimiser.step, train)
        self._parts, self._predictors = {ENCODER: Trainable(encoder, optimiser)}, {}
        for task, network in networks.items():
            network.encoder, mixed = encoder, train.precision == "bfloat16"
            self._parts[task] = Trainable(nn.ModuleList([network.decoder, network.head]), optimiser)
            self._predictors[task] = Predictor(network, problem.tasks[task], mixed)
        self._server_moments: dict[str, dict] = {name: {} for name in self._parts}
        self._start: dict[str, dict[str, Tensor]] = {}

    def run(self, round: int, jobs: Mapping[int, Any]) -> dict[int, Any]:
        members, answers = [self._problem.members[client] for client in jobs], {}
        with self._problem.computing():
            losses = self._train(members, round) if Train in map(type, jobs.values()) else {}
            scores: dict[Any, dict[str, float]] = {}
            keepers = self._keepers(round) if GetState in map(type, jobs.values()) else {}
            for member, job in zip(members, jobs.values(), strict=True):
                with blaming(member, round):
                    if isinstance(job, GetState):
                        answers[member.id] = self._state(keepers.get(member.id, ()))
                    elif self._owns(member) or isinstance(job, Receive | SetState):
                        answers[member.id] = self._do(job, member, round, losses, scores)
        return answers

    def _do(self, job: Any, member: Member, round: int, losses: dict, scores: Any) -> Any:
        match job:
            case Train():
                return Trained(losses[member.id], {}, {})
            case Score(splits, when):
                predictor, images = self._predictors[member.task], self._problem.scored_on(member)
                for split in splits:
                    if (images, split, when) not in scores:
                        scores[images, split, when] = self._problem.score(
                            member, predictor, split, when
                        )
                return {split: dict(scores[images, split, when]) for split in splits}
            case ScoreConstant():
                return self._problem.score_constant(member, torch.device(self._device))
            case Receive():  # nothing travels, but the round's step is complete
                while self._start:
                    name, start = self._start.popitem()
                    weights, moments = self._parts[name].weights, self._server_moments[name]
                    step_alone(self._problem.scenario.server, weights, start, moments)
            case CountFlops():
                loader = self._problem.loader(member, round, self._predictors[member.task])
                sizes, (images, target) = list(map(len, loader.orders())), next(loader.batches())
                batch = Batch(recurring(images, False), target)
                factor = sum(sizes) / sizes[0]
                return factor * flops.count(lambda: self._contribution(member, batch))
            case GetModel():
                return on_cpu(self._predictors[member.task].network.state_dict())
            case SetState(states):
                for name, state in states.items():
                    own, moments = map_leaves(lambda t: t.to(self._device, copy=True), state)
                    self._parts[name].load_state(own)
                    self._server_moments[name] = moments
            case _ if not isinstance(job, Park | Inherit):
                raise TypeError(f"central training has no answer to {job}")
        return None

    def _train(self, members: Sequence[Member], round: int) -> dict[int, float]:
        problem, scenario = self._problem, self._problem.scenario
        loaders = {m: problem.loader(m, round, self._predictors[m.task]) for m in members}
        batches = {member: loader.batches() for member, loader in loaders.items()}
        firsts = {ENCODER: None} | {member.task: member for member in reversed(members)}
        for name in firsts if scenario.server.acts_privately(()) else ():
            weights = self._parts[name].weights
            self._start[name] = {part: weights[part].clone() for part in weights.parts}
        losses: dict[Member, list[Tensor]] = {member: [] for member in members}
        turns = zip_longest(*([member] * len(loaders[member].orders()) for member in members))
        for step, turn in enumerate(turns):
            shares, active = {}, list(filter(None, turn))
            for member in filter(self._owns, active):
                with blaming(member, round), seeded(scenario.seed, "train", member.id, round, step):
                    shares[member] = self._contribution(member, next(batches[member]))
            received = [self._from_owner(member, shares.get(member)) for member in active]
            by_part: dict[str, list[list[Tensor]]] = defaultdict(list)
            for member, (loss, *own) in zip(active, received, strict=True):
                losses[member].append(loss.clone())
                split = 1 + len(self._statistics(ENCODER))
                by_part[ENCODER].append(own[:split])
                by_part[member.task].append(own[split:])
            for name, some in by_part.items():
                gradient, *changes = map(mean, zip(*some, strict=True))
                rate = learning_rate(scenario.train, round, scenario.rounds, firsts[name])
                self._parts[name].step(gradient, rate)
                for buffer, change in zip(self._statistics(name), changes, strict=True):
                    buffer += change
        for name in firsts if scenario.train.reset_optimizer else ():
            self._parts[name].moments = {}
        means = {member.id: torch.stack(losses[member]).mean().item() for member in members}
        for member in members:
            with blaming(member, round):
                if not math.isfinite(means[member.id]):
                    raise FloatingPointError("its loss is not finite; try a lower train.lr")
        return means

    def _contribution(self, member: Member, batch: Batch) -> list[Tensor]:
        """The loss and then, for the encoder and for the task's part, the gradient and the change
        to each batch-norm statistic, which is undone."""
        predictor, names = self._predictors[member.task], (ENCODER, member.task)
        before = {name: [b.clone() for b in self._statistics(name)] for name in names}
        gradients = {name: self._parts[name].weights.attach_gradient() for name in names}
        predictor.network.train()
        loss, _ = predictor.loss(batch)
        loss.backward()
        share = [loss.detach()]
        for name in names:
            share.append(gradients[name])
            for buffer, old in zip(self._statistics(name), before[name], strict=True):
                share.append(buffer - old)
                buffer.copy_(old)
        return share

    def _from_owner(self, member: Member, share: list[Tensor] | None) -> list[Tensor]:
        if self._processes == 1:
            assert share
            return share
        shapes = [self._parts[ENCODER].weights.vector.detach()[0]]
        for name in (ENCODER, member.task):
            shapes += [self._parts[name].weights.vector.detach(), *self._statistics(name)]
        packed = torch.cat([tensor.flatten() for tensor in share or shapes])
        distributed.broadcast(packed, member.id % self._processes)
        pieces = packed.split([tensor.numel() for tensor in shapes])
        return [piece.view_as(tensor) for piece, tensor in zip(pieces, shapes, strict=True)]

    def _keepers(self, round: int) -> dict[int, list[str]]:
        """In a checkpoint, each task's part goes with one of its clients, as does the encoder."""
        started = self._problem.schedule.started(round)
        firsts = {member.task: member.id for member in reversed(started)}
        return {id: [task, *[ENCODER] * (id == started[0].id)] for task, id in firsts.items()}

    def _state(self, names: Sequence[str]) -> dict[str, Any]:
        own = {name: [self._parts[name].state(), self._server_moments[name]] for name in names}
        return map_leaves(Tensor.cpu, own)

    def _statistics(self, name: str) -> list[Tensor]:
        return self._parts[name].statistics()

    def _owns(self, member: Member) -> bool:
        return member.id % self._processes == self._rank
