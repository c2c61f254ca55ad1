"""Runs jobs on clients: here, or through `cluster` in Ray actors."""

import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import torch

from fedtap.errors import RunError
from fedtap.federation import stacking
from fedtap.federation.client_store import ClientStore
from fedtap.federation.jobs import Job, Train
from fedtap.members import Member
from fedtap.problems.base import Problem

Answer = TypeVar("Answer")


class Executor(Protocol):
    def run(self, round: int, jobs: Mapping[int, Job[Answer]]) -> dict[int, Answer]:
        """Do each client's job. The answers come in the same order."""


def shares_memory(executor: Executor) -> bool:
    """Whether its clients get the very tensors of a job, and no copies."""
    return getattr(executor, "shares_memory", False)


class LocalExecutor:
    shares_memory = True

    def __init__(self, problem: Problem, device: str) -> None:
        self._members, self.store = problem.members, ClientStore(problem, torch.device(device))
        self._stacks = stacking.is_stacked(problem)

    def run(self, round: int, jobs: Mapping[int, Job[Answer]]) -> dict[int, Answer]:
        self.store.expect(jobs)
        if self._stacks and Train in map(type, jobs.values()):
            self._train_stacked(round, jobs)
        answers = {}
        for id, job in jobs.items():
            with blaming(self._members[id], round):
                answers[id] = job.run(self.store, id, round)
        return answers

    def _train_stacked(self, round: int, jobs: Any) -> None:
        """The jobs then find their outcomes waiting."""
        for lane in stacking.train(self.store, round, jobs):
            with (
                blaming(self._members[lane.id], round),
                self.store.loaded(lane.id, round) as client,
            ):
                (outcome,) = client.train(jobs[lane.id].leaves_updates, work=lane.hand_over)
            self.store.trained[lane.id] = outcome


@contextmanager
def blaming(member: Member, round: int) -> Iterator[None]:
    """Turns whatever goes wrong in a client into an error that names it and the round."""
    try:
        yield
    except (Exception, SystemExit) as error:
        message = f"client {member.id} ({member.task}) failed in round {round}: {error}"
        if not isinstance(error, FloatingPointError):
            message += "\n" + "".join(traceback.format_exception(error)).rstrip()
        raise RunError(message) from error
