"""CPU time and memory of all processes below this one. Linux only."""

import ctypes
import resource
from contextlib import suppress
from time import monotonic, thread_time

import psutil

PR_SET_CHILD_SUBREAPER = 36
MEMORY_SPACING = 40
"""Reading PSS walks page tables, so readings lie this many times their cost apart."""


class Tree:
    def __init__(self) -> None:
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # orphans stay in the tree
        self.peak_bytes = 0
        self._seconds: dict[psutil.Process, float] = {}
        self._reaped_before, self._memory_due = _reaped_seconds(), 0.0

    def sample_cpu(self) -> float:
        """The seconds so far. A process that has exited counts with its last reading."""
        for process in _descendants():
            with suppress(psutil.NoSuchProcess):
                times = process.cpu_times()
                self._seconds[process] = times.user + times.system
        return sum(self._seconds.values())

    def sample_memory(self) -> None:
        if monotonic() < self._memory_due:
            return
        began, total = thread_time(), 0
        for process in _descendants():
            with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
                total += process.memory_full_info().pss
        self.peak_bytes = max(self.peak_bytes, total)
        self._memory_due = monotonic() + MEMORY_SPACING * (thread_time() - began)

    def close(self) -> float:
        """End what is left, and return the CPU seconds in all.

        The kernel's total is exact but omits children that nobody waits for, as Ray's workers.
        """
        sampled = self.sample_cpu()
        while left := _descendants():
            for process in left:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            psutil.wait_procs(left, timeout=1)
        return max(sampled, _reaped_seconds() - self._reaped_before)


def _descendants() -> list[psutil.Process]:
    return psutil.Process().children(recursive=True)


def _reaped_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
