"""Times commands from outside, in the same way whatever they are."""

import os
import re
import select
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from time import monotonic

from benchmarks.peers.tree import Tree

Command = Sequence[str | Path]
SAMPLE_SECONDS = 0.25
ROUND_ENDED = re.compile(rb"^Round (\d+)/", re.MULTILINE)


@dataclass(frozen=True)
class Usage:
    wall: float
    cpu: float
    peak_bytes: int
    marks: dict[int, tuple[float, float]]
    """Wall and CPU seconds so far, at the end of each round."""
    first_mark: tuple[float, float]
    """In a sweep, later trials overwrite the `marks`."""

    def per_round(self, rounds: range) -> tuple[float, float]:
        """Wall and CPU seconds."""
        before, after = self.marks[rounds[0] - 1], self.marks[rounds[-1]]
        return (after[0] - before[0]) / len(rounds), (after[1] - before[1]) / len(rounds)


def measure(commands: Sequence[Command], variables: Mapping[str, str], log: Path) -> Usage:
    """Run these side by side. A `RuntimeError` names the log if one of them fails."""
    tree, marks, (reader, writer) = Tree(), {}, os.pipe()
    began, first = monotonic(), None
    try:
        streams = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": writer}
        processes = [subprocess.Popen(c, env=variables, **streams) for c in commands]
        with log.open("wb", buffering=0) as file:
            for output in _watch(processes, reader, tree):
                file.write(output)
                for round in ROUND_ENDED.findall(output):
                    marks[int(round)] = monotonic() - began, tree.sample_cpu()
                    first = first or marks[int(round)]
        wall = monotonic() - began
    finally:
        cpu = tree.close()
        os.close(reader)
        os.close(writer)
    if any(process.returncode for process in processes):
        raise RuntimeError(f"it failed; see {log}")
    return Usage(wall, cpu, tree.peak_bytes, marks, first or (0, 0))


def _watch(processes: list[subprocess.Popen], reader: int, tree: Tree) -> Iterator[bytes]:
    """Their output as it comes, until all have ended; the tree is sampled meanwhile."""
    due = 0.0
    while True:
        running = any(process.poll() is None for process in processes)
        if monotonic() >= due:
            tree.sample_cpu()
            tree.sample_memory()
            due = monotonic() + SAMPLE_SECONDS
        if select.select([reader], [], [], 0.05 if running else 0)[0]:
            yield os.read(reader, 1 << 16)
        elif not running:
            return
