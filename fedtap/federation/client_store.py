"""Clients as states of plain tensors, which take turns in one set of networks per task."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from fedtap.federation.client import Client, ClientState
from fedtap.federation.tree import map_leaves
from fedtap.models.network import forget_initial_encoder
from fedtap.problems.base import Problem


class ClientStore:
    """A state is made when it is first needed. It lies on the device, or is parked in memory."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self._problem, self._method, self._device = problem, problem.method(), device
        self.states: dict[int, ClientState] = {}
        self._parked: set[int] = set()
        self._networks: dict[str, Client] = {}
        self._has_built = False

    @contextmanager
    def loaded(self, id: int, round: int, keeps: bool = True) -> Iterator[Client]:
        """Unless it `keeps` them, the changes are made to a copy."""
        member = self._problem.members[id]
        if id not in self.states or member.task not in self._networks:
            fresh = Client(self._problem, self._method, member.task, self._device)
            self.states.setdefault(id, fresh.state())
            self._networks[member.task], self._has_built = fresh, True
        state = self.states[id]
        if id in self._parked or not keeps:
            move = partial(torch.Tensor.to, device=self._device, copy=not keeps)
            state = ClientState(*map_leaves(move, state.lasting()))
        client = self._networks[member.task]
        client.load(member, round, state)
        yield client
        if keeps:
            self.states[id] = client.state()
            self._parked.discard(id)

    def lasting(self, id: int) -> list[Any]:
        return map_leaves(torch.Tensor.cpu, self.states[id].lasting())

    def park(self, id: int, lasting: list[Any]) -> None:
        self.states[id] = ClientState(*lasting)
        self._parked.add(id)
        torch.cuda.empty_cache()  # for the other actors on this card

    def expect(self, ids: Iterable[int]) -> None:
        """Once these clients need no new networks, what they were built from is let go."""
        if self._has_built and self.states.keys() >= set(ids):
            self._has_built = False
            forget_initial_encoder()
