"""Saves and restores a run between two rounds.

A checkpoint is a folder with files of many clients each, and then the server's, which completes it.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex
from time import monotonic

from fedtap.federation import tensor_file, tree
from fedtap.federation.executor import Executor
from fedtap.federation.jobs import GetState, SetState
from fedtap.federation.plan import Plan
from fedtap.federation.round_loop import RoundLoop
from fedtap.results.seal import is_intact
from fedtap.results.store import Store

FORMAT_VERSION = 2
SERVER = "server.safetensors"
NAME = re.compile(r"\d{8}-[0-9a-f]{8}")
FILE = re.compile(r"(server|clients-\d+)\.safetensors")
DRAFT = re.compile(rf"\.({FILE.pattern}\.[0-9a-f]{{8}}|tmp\w{{6}})")
"""What a process leaves if it is killed while it writes."""
FILE_WEIGHTS = 20_000_000
"""The clients of one file have this many together, so that memory stays flat."""
SPACING = 30
"""Rounds are played for this many times what a checkpoint costs before the next is written."""
LEAST_SECONDS = 30
ASSUMED_WEIGHTS_PER_SECOND = 2e7
"""Estimates the cost of the first checkpoint."""


def checkpoint_folder(plan: Plan) -> str:
    return f"checkpoints/{plan.unnamed_id}-{plan.run_id}"


class Checkpoints:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._folder, self._run_id = store, checkpoint_folder(plan), plan.run_id
        self._every = plan.execution.checkpoint_every
        self._cost = plan.footprint.weights * plan.participants / ASSUMED_WEIGHTS_PER_SECOND
        self._clients_per_file = max(1, FILE_WEIGHTS // plan.footprint.weights)
        self._since = monotonic()

    def due(self, round: int) -> bool:
        if self._every:
            return round % self._every == 0
        return monotonic() - self._since > max(LEAST_SECONDS, SPACING * self._cost)

    @contextmanager
    def costing(self) -> Iterator[None]:
        """What happens inside sets the time until the next is due."""
        start = monotonic()
        yield
        self._since = monotonic()
        self._cost = self._since - start

    def save(self, loop: RoundLoop, clients: Executor | None = None) -> str:
        """Returns the checkpoint's name."""
        name = f"{loop.round:08}-{token_hex(4)}"
        for file, ids in self._client_files(name, loop).items():
            states = (clients or loop.executor).run(loop.round, dict.fromkeys(ids, GetState()))
            tree.save(self._store, file, states)
        self._complete(loop, name)
        return name

    def save_beside(self, loop: RoundLoop, other: "Checkpoints", name: str) -> None:
        """With the clients of another run's checkpoint, and under its name."""
        files = other._client_files(name, loop), self._client_files(name, loop)
        for source, file in zip(*files, strict=True):
            self._store.link(source, file)
        self._complete(loop, name)

    def latest(self) -> str | None:
        complete = (n for n in reversed(self._names()) if self._store.exists(self._server_file(n)))
        return next(complete, None)

    def restore(self, loop: RoundLoop) -> str | None:
        """Load the latest checkpoint, and return its name. A damaged one is set aside."""
        while name := self.latest():
            files = [self._server_file(name), *self._client_files(name, loop)]
            # All are checked before any is loaded, so that a fresh start finds `loop` untouched.
            if any(tensor_file.is_damaged(self._store, file) for file in files):
                self._store.set_aside(self._run_id, files)
                self._store.delete_if_empty(f"{self._folder}/{name}")
                continue
            self.restore_server(loop, name)
            for file in files[1:]:
                states = tree.load(self._store, file).items()
                loop.executor.run(loop.round, {id: SetState(state) for id, state in states})
            break
        return name

    def restore_server(self, loop: RoundLoop, name: str) -> None:
        loop.load_state(tree.load(self._store, self._server_file(name))["loop"])

    def clear(self) -> None:
        for name in self._names():
            self._delete(name)
        self._store.delete_if_empty(self._folder)

    def _complete(self, loop: RoundLoop, name: str) -> None:
        state = {"format_version": FORMAT_VERSION, "loop": loop.state()}
        tree.save(self._store, self._server_file(name), state)
        for other in self._names():
            if other != name and other[:8] <= name[:8]:
                self._delete(other)

    def _delete(self, name: str) -> None:
        """Whatever else is in its folder stays, and so does a file that has been changed."""
        folder = f"{self._folder}/{name}"
        for file in sorted(self._store.names(folder), reverse=True):  # the server's first
            path = f"{folder}/{file}"
            ours = FILE.fullmatch(file) and (
                self._store.is_linked(path) or is_intact(self._store.read(path))
            )
            if ours or DRAFT.fullmatch(file):
                self._store.delete(path)
        self._store.delete_if_empty(folder)

    def _names(self) -> list[str]:
        return sorted(filter(NAME.fullmatch, self._store.names(self._folder)))

    def _server_file(self, name: str) -> str:
        return f"{self._folder}/{name}/{SERVER}"

    def _client_files(self, name: str, loop: RoundLoop) -> dict[str, list[int]]:
        started = [member.id for member in loop.problem.schedule.started(int(name[:8]))]
        return {
            f"{self._folder}/{name}/clients-{first}.safetensors": started[
                first : first + self._clients_per_file
            ]
            for first in range(0, len(started), self._clients_per_file)
        }
