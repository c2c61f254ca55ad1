"""Both ends of a call from the server to clients in actors. Tensors travel as NumPy arrays."""

import sys
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import ray
import torch
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError
from torch import Tensor

from fedtap.cluster import loans
from fedtap.cluster.homes import Homes
from fedtap.cluster.loans import Borrower, Lender, Loan
from fedtap.cluster.workers import Handle
from fedtap.errors import ClientsLost, RunError
from fedtap.federation.executor import Answer
from fedtap.federation.jobs import Job, Park, ReadUpdate, Train
from fedtap.federation.plan import Plan
from fedtap.federation.run import local_executor
from fedtap.federation.tree import map_leaves
from fedtap.garbage import return_freed_memory
from fedtap.methods.compression import nbytes
from fedtap.schedule import Schedule

INLINE_BYTES = 100_000
"""A larger download goes into the object store once, however many clients receive it."""
CALL_WEIGHTS = 10_000_000
"""A call to train names only so many clients, so that an actor's uploads do not pile up in it."""

warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


class RayExecutor:
    def __init__(self, actors: Sequence[Handle], plan: Plan) -> None:
        self._actors = actors[:1] if plan.pooled else actors
        self._homes = Homes(Schedule(plan.scenario()), len(self._actors))
        self._clients_per_call = max(1, CALL_WEIGHTS // plan.footprint.weights)
        self._borrower = Borrower()
        samples = _gather([actor.reset.remote(plan) for actor in self._actors])
        self._is_near = [bool(loan and self._borrower.reaches(loan)) for loan in samples]

    def run(self, round: int, jobs: Mapping[int, Job[Answer]]) -> dict[int, Answer]:
        queues, homes = defaultdict(list), self._homes.of(jobs, round)
        for client, job in map_leaves(partial(_outbound, {}), dict(jobs)).items():
            queues[homes[client]].append((client, job))
        size = max(1, len(jobs))
        if Train in map(type, jobs.values()):
            size = self._clients_per_call
            self._borrower.begin_round()
        calls = [
            self._actors[actor].run.remote(
                round, dict(queue[first : first + size]), self._is_near[actor]
            )
            for first in range(0, max(map(len, queues.values()), default=0), size)
            for actor, queue in queues.items()
            if first < len(queue)
        ]
        answers = {client: answer for share in _gather(calls) for client, answer in share.items()}
        for client, job in jobs.items():
            if isinstance(job, Park) and answers[client]:
                self._homes.vacate(client)
        return {client: map_leaves(self._arrived, answers[client]) for client in jobs}

    def _arrived(self, leaf: Any) -> Any:
        try:
            return self._borrower.read(leaf) if isinstance(leaf, Loan) else _as_tensor(leaf)
        except OSError as error:
            raise ClientsLost(str(error)) from None


class ActorEnd:
    def __init__(self, plan: Plan) -> None:
        torch.set_num_threads(plan.execution.threads)
        self._executor: Any = local_executor(plan)
        torch.cuda.empty_cache()  # of the run before
        self._lender, self.sample = Lender(), None
        """By that loan, the server finds out whether it can read this process's memory."""
        is_large = 4 * plan.footprint.weights >= loans.SMALLEST_BYTES
        if is_large and plan.device == "cpu" and sys.platform == "linux":
            self._sampled = self._lender.lendable(torch.zeros(1))
            self.sample = self._lender.loan(self._sampled)

    def run(self, round: int, jobs: dict[int, Job], lends: bool) -> dict[int, Any]:
        for id, job in jobs.items() if lends else ():
            is_left = isinstance(job, Train) and job.leaves_updates
            if is_left and self._executor.store.relocate(id, self._lender.lendable):
                return_freed_memory()
        answers = self._executor.run(round, map_leaves(_inbound, jobs))
        for id, job in jobs.items():
            if isinstance(job, ReadUpdate):
                answers[id] = self._lender.loan(answers[id]) or answers[id]
        return map_leaves(_as_array, answers)


def _gather(calls: list[ray.ObjectRef]) -> list[Any]:
    try:
        return ray.get(calls)
    except RayTaskError as error:
        raise RunError(str(error.cause)) from None
    except (RayActorError, ObjectLostError, OutOfMemoryError) as error:
        raise ClientsLost(str(error)) from None


def _as_array(leaf: Any) -> Any:
    """A tensor that NumPy has no form for is pickled as it is."""
    if not isinstance(leaf, Tensor):
        return leaf
    leaf = leaf.detach().cpu()
    try:
        return leaf.numpy()
    except TypeError:
        return leaf


def _as_tensor(leaf: Any) -> Any:
    return torch.from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf


def _outbound(stored: dict[int, ray.ObjectRef], leaf: Any) -> Any:
    if not (isinstance(leaf, Tensor) and nbytes(leaf) > INLINE_BYTES):
        return _as_array(leaf)
    if id(leaf) not in stored:
        stored[id(leaf)] = ray.put(_as_array(leaf))
    return stored[id(leaf)]


def _inbound(leaf: Any) -> Any:
    return _as_tensor(ray.get(leaf) if isinstance(leaf, ray.ObjectRef) else leaf)
