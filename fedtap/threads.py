"""Shares the server's arithmetic among the cores of the waiting clients. No bit changes."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch

Item = TypeVar("Item")
THREADS = min(4, os.cpu_count() or 1)

_confined = ContextVar("confined", default=False)


def each(work: Callable[[Item], None], items: Iterable[Item], worthwhile: bool) -> None:
    """Work on independent items, in several threads if that is worthwhile."""
    threads = THREADS // torch.get_num_threads()
    if threads < 2 or not worthwhile or _confined.get():
        for item in items:
            work(item)
    else:
        # A new thread takes on `execution.threads` only once it asks for that number.
        with ThreadPoolExecutor(threads, initializer=torch.get_num_threads) as pool:
            list(pool.map(work, items))


@contextmanager
def in_this_thread() -> Iterator[None]:
    token = _confined.set(True)
    try:
        yield
    finally:
        _confined.reset(token)
