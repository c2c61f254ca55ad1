"""A round's jobs and their answers, recorded so that another server can play it without clients."""

from collections.abc import Callable, Mapping
from functools import cache
from hashlib import sha256
from time import perf_counter
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fedtap.federation.executor import Answer, Executor, shares_memory
from fedtap.federation.jobs import Job
from fedtap.federation.tree import copied, map_leaves


class Call(NamedTuple):
    jobs: dict[int, Any]
    answers: dict[int, Any]
    seconds: float


class Differs(BaseException):
    """A server has asked for something that is not on the tape. No method may catch this."""

    def __init__(self, position: int, jobs: object) -> None:
        super().__init__(position, _digest(jobs))


class Recorder:
    def __init__(self, executor: Executor) -> None:
        self._executor, self.shares_memory = executor, shares_memory(executor)
        self.tape: list[Call] | None = None
        """Nothing is recorded while it is None."""

    def run(self, round: int, jobs: Mapping[int, Job[Answer]]) -> dict[int, Answer]:
        if self.tape is None or not jobs:
            return self._executor.run(round, jobs)
        asked, start = copied(dict(jobs)), perf_counter()
        answers = self._executor.run(round, jobs)
        seconds = perf_counter() - start
        self.tape.append(Call(asked, copied(answers), seconds))
        return answers


class Player:
    def __init__(self) -> None:
        self.seconds = 0.0
        """That the clients took for all the answers that it has given."""
        self.insert([])

    def insert(self, tape: list[Call]) -> None:
        self._tape, self._position = tape, 0

    def run(self, round: int, jobs: Mapping[int, Job[Answer]]) -> dict[int, Answer]:
        if not jobs:
            return {}
        call = self._tape[self._position] if self._position < len(self._tape) else None
        if not (call and _same(dict(jobs), call.jobs, cache(_same_tensor))):
            raise Differs(self._position, dict(jobs))
        self._position += 1
        self.seconds += call.seconds
        return copied(call.answers)

    def check_ended(self) -> None:
        if self._position < len(self._tape):
            raise Differs(self._position, None)


def _same(one: Any, other: Any, same_tensor: Callable[[Tensor, Tensor], bool]) -> bool:
    if type(one) is not type(other):
        return False
    if isinstance(one, dict):
        return _same(list(one.items()), list(other.items()), same_tensor)
    if isinstance(one, list | tuple):
        pairs = zip(one, other, strict=True)
        return len(one) == len(other) and all(_same(*pair, same_tensor) for pair in pairs)
    return same_tensor(one, other) if isinstance(one, Tensor) else one == other


def _same_tensor(one: Tensor, other: Tensor) -> bool:
    is_alike = (one.dtype, one.layout, one.shape) == (other.dtype, other.layout, other.shape)
    return is_alike and _bits(one).equal(_bits(other))


def _bits(tensor: Tensor) -> Tensor:
    plain = (tensor.dequantize() if tensor.is_quantized else tensor.to_dense()).detach().flatten()
    return plain.contiguous().view(torch.int32 if plain.itemsize == 4 else torch.uint8)


def _digest(tree: Any) -> str:
    of_tensor = cache(lambda tensor: sha256(_bits(tensor).cpu().numpy().data).hexdigest())
    text = repr(map_leaves(lambda x: of_tensor(x) if isinstance(x, Tensor) else x, tree))
    return sha256(text.encode()).hexdigest()
