"""Both ends of a call from the server to clients in actors. Tensors travel as NumPy arrays."""

import warnings
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import ray
import torch
from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError, RayTaskError
from torch import Tensor

from fedtap.cluster.placement import spread
from fedtap.cluster.workers import Handle
from fedtap.errors import ClientsLost, RunError
from fedtap.federation.host import Arguments, open_host
from fedtap.federation.plan import Plan
from fedtap.federation.timeline import members
from fedtap.federation.tree import map_leaves

INLINE_BYTES = 100_000
"""A larger download goes into the object store once, however many clients receive it."""
CALL_WEIGHTS = 10_000_000
"""A call to train names only so many clients, so that an actor's uploads do not pile up in it."""

warnings.filterwarnings("ignore", "The given NumPy array is not writable", module=__name__)


class RemoteClients:
    def __init__(self, actors: Sequence[Handle], plan: Plan) -> None:
        self._actors = actors[:1] if plan.pooled else actors
        self._homes = spread(members(plan.scenario()), len(self._actors))
        self._clients_per_call = max(1, CALL_WEIGHTS // plan.footprint.weights)
        _gather([actor.reset.remote(plan) for actor in self._actors])

    def call(self, action: str, round: int, arguments: Arguments) -> dict[int, Any]:
        outbound = partial(_outbound, {})
        queues = defaultdict(list)
        for client, values in map_leaves(outbound, arguments).items():
            queues[self._homes[client]].append((client, values))
        size = self._clients_per_call if action == "train" else max(1, len(arguments))
        calls = [
            self._actors[actor].call.remote(action, round, dict(queue[first : first + size]))
            for first in range(0, max(map(len, queues.values()), default=0), size)
            for actor, queue in queues.items()
            if first < len(queue)
        ]
        answers = {client: answer for share in _gather(calls) for client, answer in share.items()}
        return {client: map_leaves(_as_tensor, answers[client]) for client in arguments}


class RemoteHost:
    def reset(self, plan: Plan) -> None:
        torch.set_num_threads(plan.execution.threads)
        self._host = open_host(plan)
        torch.cuda.empty_cache()  # of the run before

    def call(self, action: str, round: int, arguments: Arguments) -> dict[int, Any]:
        answers = self._host.call(action, round, map_leaves(_inbound, arguments))
        return map_leaves(_as_array, answers)


def _gather(calls: list[ray.ObjectRef]) -> list[Any]:
    try:
        return ray.get(calls)
    except RayTaskError as error:
        raise RunError(str(error.cause)) from None
    except (RayActorError, ObjectLostError, OutOfMemoryError) as error:
        raise ClientsLost(str(error)) from None


def _as_array(leaf: Any) -> Any:
    return leaf.detach().cpu().numpy() if isinstance(leaf, Tensor) else leaf


def _as_tensor(leaf: Any) -> Any:
    return torch.from_numpy(leaf) if isinstance(leaf, np.ndarray) else leaf


def _outbound(stored: dict[int, ray.ObjectRef], leaf: Any) -> Any:
    if not (isinstance(leaf, Tensor) and leaf.nbytes > INLINE_BYTES):
        return _as_array(leaf)
    if id(leaf) not in stored:
        stored[id(leaf)] = ray.put(_as_array(leaf))
    return stored[id(leaf)]


def _inbound(leaf: Any) -> Any:
    return _as_tensor(ray.get(leaf) if isinstance(leaf, ray.ObjectRef) else leaf)
