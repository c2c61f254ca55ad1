"""Users may edit their frames between two calls, so figures are remembered only within a report."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, TypeVar

from fedtap.results.load import Results

Value = TypeVar("Value")
_known: ContextVar[dict[Any, Any] | None] = ContextVar("known", default=None)


@contextmanager
def remembering() -> Iterator[None]:
    token = _known.set({})
    try:
        yield
    finally:
        _known.reset(token)


def once(function: Callable[[Results], Value]) -> Callable[[Results], Value]:
    """For one whose callers leave its value as it is."""

    @wraps(function)
    def remembered(results: Results) -> Value:
        if (known := _known.get()) is None:
            return function(results)
        if (key := (function, id(results))) not in known:
            known[key] = function(results), results  # which keeps that id from being reused
        return known[key][0]

    return remembered
