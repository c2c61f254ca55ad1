"""Clients that pool their data to train one multi-task model, in one process or data-parallel."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import torch
import torch.distributed as distributed
from torch import Tensor, nn

from fedtap.federation import flops
from fedtap.federation.blame import blaming
from fedtap.federation.client import Trained, on_cpu
from fedtap.federation.feed import Feed
from fedtap.federation.plan import Plan
from fedtap.federation.planner import open_plan
from fedtap.federation.scoring import score
from fedtap.federation.timeline import Member, learning_rate, schedule
from fedtap.methods.vectors import mean
from fedtap.models.learner import Batch, Predictor, Trainable
from fedtap.models.network import seeded


class PooledHost:
    """Answers the round loop as a `Host` does. Every process gets every call, and the same model.

    A step's batch is one batch of each participant. Their gradients are summed in client order,
    so the number of processes changes nothing.
    """

    def __init__(self, plan: Plan, rank: int = 0, processes: int = 1) -> None:
        self._setup = setup = open_plan(plan)
        self._rank, self._processes, self._device = rank, processes, torch.device(plan.device)
        train = setup.scenario.train
        networks = {task: setup.network(task).to(self._device) for task in setup.tasks}
        encoder = next(iter(networks.values())).encoder
        self._encoder = Trainable(encoder, train.weight_decay)
        self._statistics = [b for b in encoder.buffers() if b.is_floating_point()]
        self._decoders, self._predictors = {}, {}
        for task, network in networks.items():
            network.encoder = encoder
            own = nn.ModuleList([network.decoder, network.head])
            self._decoders[task] = Trainable(own, train.weight_decay)
            self._predictors[task] = Predictor(
                network, setup.tasks[task], train.precision == "bfloat16"
            )
        self._feeds = [Feed(setup, member, self._device) for member in setup.members]

    def call(
        self, action: str, round: int, arguments: dict[int, tuple[Any, ...]]
    ) -> dict[int, Any]:
        """Each client is answered for by one process."""
        members = [self._setup.members[client] for client in arguments]
        mine = [member for member in members if self._owner(member) == self._rank]
        match action:
            case "train":
                losses = self._train(members, round)
                return {member.id: Trained(losses[member.id], {}) for member in mine}
            case "score":
                once, scores = cache(self._score), {}
                for member in mine:
                    splits, whole, *_ = arguments[member.id]
                    with blaming(member, round):
                        scores[member.id] = once(member.task, tuple(splits), whole)
                return scores
            case "flops":
                return {member.id: self._flops(member, round) for member in mine}
            case "model":
                return {m.id: on_cpu(self._predictors[m.task].network.state_dict()) for m in mine}
            case "state":
                return {m.id: [on_cpu(part.state()) for part in self._saved_with(m)] for m in mine}
            case "restore":
                for member in members:
                    for part, state in zip(
                        self._saved_with(member), *arguments[member.id], strict=True
                    ):
                        part.load_state(state)
        return dict.fromkeys(arguments)

    def _train(self, members: Sequence[Member], round: int) -> dict[int, float]:
        scenario = self._setup.scenario
        batches = {
            m.id: self._feeds[m.id].batches(round) for m in members if self._owner(m) == self._rank
        }
        losses = torch.zeros(len(members), device=self._device)
        for step in range(self._setup.steps):
            shares = {}
            for client, feed in batches.items():
                member = self._setup.members[client]
                with blaming(member, round), seeded(scenario.seed, "train", client, round, step):
                    shares[client] = self._contribution(member, next(feed))
            received = [self._from_owner(member, shares.get(member.id)) for member in members]
            loss, for_encoder, for_decoder, *statistics = zip(*received, strict=True)
            losses += torch.stack(loss) / self._setup.steps
            rate = schedule(scenario.train.lr, round, scenario.rounds)
            self._encoder.optimiser.step(mean(for_encoder), rate)
            for task, first in {member.task: member for member in reversed(members)}.items():
                own = [g for m, g in zip(members, for_decoder, strict=True) if m.task == task]
                rate = learning_rate(scenario.train, first, round, scenario.rounds)
                self._decoders[task].optimiser.step(mean(own), rate)
            for buffer, changes in zip(self._statistics, statistics, strict=True):
                buffer += mean(changes)
        for member, value in zip(members, losses.tolist(), strict=True):
            with blaming(member, round):
                if not math.isfinite(value):
                    raise FloatingPointError("its loss is not finite; try a lower train.lr")
        return {member.id: value for member, value in zip(members, losses.tolist(), strict=True)}

    def _contribution(self, member: Member, batch: Batch) -> list[Tensor]:
        """The loss, the two gradients, and the change to each batch-norm statistic, undone."""
        predictor, before = self._predictors[member.task], [b.clone() for b in self._statistics]
        gradients = [
            p.weights.attach_gradient() for p in (self._encoder, self._decoders[member.task])
        ]
        predictor.network.train()
        loss, _ = predictor.loss(batch)
        loss.backward()
        changes = [new - old for new, old in zip(self._statistics, before, strict=True)]
        for buffer, old in zip(self._statistics, before, strict=True):
            buffer.copy_(old)
        return [loss.detach(), *gradients, *changes]

    def _from_owner(self, member: Member, share: list[Tensor] | None) -> list[Tensor]:
        if self._processes == 1:
            assert share
            return share
        vectors = [
            part.weights.vector.detach() for part in (self._encoder, self._decoders[member.task])
        ]
        shapes = [vectors[0][0], *vectors, *self._statistics]
        packed = torch.cat([tensor.flatten() for tensor in share or shapes])
        distributed.broadcast(packed, self._owner(member))
        pieces = packed.split([tensor.numel() for tensor in shapes])
        return [piece.view_as(tensor) for piece, tensor in zip(pieces, shapes, strict=True)]

    def _score(self, task: str, splits: Sequence[str], whole: bool) -> dict[str, dict[str, float]]:
        predictor = self._predictors[task]
        return {
            split: score(predictor, self._setup, task, split, whole, self._device)
            for split in splits
        }

    def _flops(self, member: Member, round: int) -> int:
        batch = next(self._feeds[member.id].batches(round))
        return self._setup.steps * flops.count(lambda: self._contribution(member, batch))

    def _saved_with(self, member: Member) -> list[Trainable]:
        """The encoder goes into the checkpoint of the client that joins first."""
        earliest = min(self._setup.members, key=lambda other: other.first)
        return [self._decoders[member.task], *[self._encoder] * (member is earliest)]

    def _owner(self, member: Member) -> int:
        return member.id % self._processes
