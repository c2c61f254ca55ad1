"""Clients as states of plain tensors, which take turns in one set of networks per task."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch

from fedtap.federation.client import Client, ClientState, Trained
from fedtap.federation.kinship import watched_method
from fedtap.federation.shelf import Shelf
from fedtap.federation.tree import map_leaves, tensors_in
from fedtap.methods.messages import STATISTICS
from fedtap.models.initial import forget_initial_encoder
from fedtap.problems.base import Problem

STATISTIC_NAMES = ("running_mean", "running_var", "num_batches_tracked")


class ClientStore:
    """A state is made when it is first needed. It lies on the device, or is parked on a shelf."""

    def __init__(self, problem: Problem, device: torch.device) -> None:
        self.problem, self.device = problem, device
        self.keys_read: set[str] = set()
        self._method = watched_method(problem, self.keys_read)
        self.states: dict[int, ClientState] = {}
        self.trained: dict[int, Trained] = {}
        """The outcomes of a client's other tasks, until they are asked for."""
        self.last_score: tuple[object, Any] = None, None
        """What was last scored, and how it did."""
        self._parked = Shelf()
        self._networks: dict[str, Client] = {}
        self._initial: dict[str, list[Any]] = {}
        """Each task's first state. It is kept only where clients are drawn, and so keep coming."""
        self._has_built = False

    @contextmanager
    def loaded(self, id: int, round: int, keeps: bool = True) -> Iterator[Client]:
        """Unless it `keeps` them, the changes are made to a copy."""
        member = self.problem.members[id]
        if not self._has(id) or member.task not in self._networks:
            state = self._fresh(member.task)
        if id in self.states:
            state = self.states[id]
            lasting = None if keeps else state.lasting()
        else:
            lasting = self._parked.get(id)
        if lasting:
            move = partial(torch.Tensor.to, device=self.device, copy=not keeps)
            state = ClientState(*map_leaves(move, lasting))
        client = self._networks[member.task]
        client.load(member, round, state)
        yield client
        if keeps:
            self.states[id] = client.state()
            self._parked.discard(id)

    def lasting(self, id: int) -> list[Any] | None:
        """None if the client has no state."""
        if id in self.states:
            return map_leaves(torch.Tensor.cpu, self.states[id].lasting())
        return self._parked.get(id)

    def relocate(self, id: int, move: Callable[[torch.Tensor], torch.Tensor]) -> bool:
        """Between rounds, put the weights that a client exchanges where `move` has them.

        Returns whether they have moved.
        """
        if not (state := self.states.get(id)):
            return False
        own = state.learners[self._method.tracks[0]]
        before = own["weights"].data_ptr()
        own["weights"] = move(own["weights"])
        return own["weights"].data_ptr() != before

    def park(self, id: int, lasting: list[Any] | None) -> None:
        self.states.pop(id, None)
        if lasting:
            self._parked.put(id, lasting)
        if not self.problem.schedule.is_sampled:
            torch.cuda.empty_cache()  # for the other actors on this card

    def has_only(self, id: int, names: Collection[str]) -> bool:
        """Whether a download of these names would replace all that sets a client apart."""
        state, task = self.states[id], self.problem.members[id].task
        (track, own), *others = state.learners.items()
        if others or not self._networks[task].learner.weights.parts.keys() <= set(names):
            return False
        initial = self._initial[task][0][track]["buffers"]
        return not tensors_in([own["moments"], state.memory, state.server_moments]) and all(
            (name.endswith(STATISTIC_NAMES) and name.partition(".")[0] + STATISTICS in names)
            or (name in initial and buffer.equal(initial[name]))
            for name, buffer in own["buffers"].items()
        )

    def expect(self, ids: Iterable[int]) -> None:
        """Once these clients need no new networks, what they were built from is let go."""
        if self._has_built and all(map(self._has, ids)):
            self._has_built = False
            forget_initial_encoder()

    def _has(self, id: int) -> bool:
        return id in self.states or id in self._parked

    def _fresh(self, task: str) -> ClientState:
        if task not in self._initial:
            client = self._networks[task] = Client(self.problem, self._method, task, self.device)
            self._has_built = True
            if not self.problem.schedule.is_sampled:
                return client.state()
            self._initial[task] = client.state().lasting()
        return ClientState(*map_leaves(torch.clone, self._initial[task]))
