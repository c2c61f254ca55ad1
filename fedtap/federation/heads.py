"""`server.average_heads`: a head per task, kept beside whatever the method does."""

from collections import defaultdict
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from fedtap.methods.base import Method
from fedtap.methods.messages import Message, Upload
from fedtap.methods.vectors import combine
from fedtap.models.flat import FlatWeights
from fedtap.optimisers import server


def averages_heads(method: Method) -> bool:
    """Not for a method that exchanges nothing, or that shares the head itself."""
    is_open = bool(method.shares) and "head" not in method.shares
    return method.federation.server.average_heads and is_open


class SharedHeads:
    def __init__(self, method: Method) -> None:
        self._method, self._tasks = method, method.federation.client_tasks
        self.state: dict[str, Any] = {}
        """By task, its head and the state of the server's optimiser."""

    def download(self, id: int) -> Message:
        if not averages_heads(self._method):
            return {}
        task = self._tasks[id]
        return {"head": self.state[task][0] if task in self.state else self._initial[task]["head"]}

    def aggregate(self, uploads: Mapping[int, Upload]) -> None:
        by_task: dict[str, list[Any]] = defaultdict(list)
        for id, upload in uploads.items():
            if upload.head is not None:
                by_task[self._tasks[id]].append(upload)
        for task, own in by_task.items():
            head, moments = self.state.get(task) or (self._initial[task]["head"], {})
            weights = np.array([upload.weight for upload in own])
            update = combine((weights / weights.sum()).tolist(), [u.head for u in own], head)
            step = server.step(
                self._method.federation.server, update, moments, self._initial[task], "head"
            )
            self.state[task] = [head + step, moments]

    @cached_property
    def _initial(self) -> dict[str, FlatWeights]:
        heads = {
            task: self._method.initial_network(task).head for task in self._method.federation.tasks
        }
        return {task: FlatWeights(nn.ModuleDict({"head": head})) for task, head in heads.items()}
