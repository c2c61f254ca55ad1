"""Saves and restores a run between two rounds.

A checkpoint is a folder with a file per client and then the server's, which completes it.
"""

import re
from secrets import token_hex
from time import monotonic

from fedtap.federation import tensor_file, tree
from fedtap.federation.plan import Plan
from fedtap.federation.rounds import Rounds
from fedtap.results.seal import is_intact
from fedtap.results.store import Store

FORMAT_VERSION = 1
SERVER = "server.safetensors"
NAME = re.compile(r"\d{8}-[0-9a-f]{8}")
FILE = re.compile(r"(server|client-\d+)\.safetensors")
DRAFT = re.compile(rf"\.({FILE.pattern}\.[0-9a-f]{{8}}|tmp\w{{6}})")
"""What a process leaves if it is killed while it writes."""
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
        self._cost = plan.footprint.weights * plan.clients / ASSUMED_WEIGHTS_PER_SECOND
        self._since = monotonic()

    def due(self, round: int) -> bool:
        if self._every:
            return round % self._every == 0
        return monotonic() - self._since > max(LEAST_SECONDS, SPACING * self._cost)

    def save(self, rounds: Rounds) -> None:
        start, name = monotonic(), f"{rounds.round:08}-{token_hex(4)}"
        for client in _started(rounds, rounds.round):  # one at a time, to keep memory flat
            state = rounds.clients.call("state", rounds.round, {client: ()})[client]
            tree.save(self._store, self._client_file(name, client), state)
        state = {"format_version": FORMAT_VERSION, **rounds.state()}
        tree.save(self._store, self._server_file(name), state)
        for other in self._names():
            if other < name:
                self._delete(other)
        self._since = monotonic()
        self._cost = self._since - start

    def restore(self, rounds: Rounds) -> bool:
        """Load the latest complete checkpoint, if there is one. A damaged one is set aside."""
        for name in reversed(self._names()):
            if not self._store.exists(server := self._server_file(name)):
                continue
            files = {c: self._client_file(name, c) for c in _started(rounds, int(name[:8]))}
            # All are checked before any is loaded, so that a fresh start finds `rounds` untouched.
            if any(tensor_file.is_damaged(self._store, f) for f in (server, *files.values())):
                self._store.set_aside(self._run_id, [server, *files.values()])
                self._store.delete_if_empty(f"{self._folder}/{name}")
                continue
            rounds.load_state(tree.load(self._store, server))
            for client, file in files.items():
                state = tree.load(self._store, file)
                rounds.clients.call("restore", rounds.round, {client: (state,)})
            return True
        return False

    def clear(self) -> None:
        for name in self._names():
            self._delete(name)
        self._store.delete_if_empty(self._folder)

    def _delete(self, name: str) -> None:
        """Whatever else is in its folder stays, and so does a file that has been changed."""
        folder = f"{self._folder}/{name}"
        for file in sorted(self._store.names(folder), reverse=True):  # the server's first
            path = f"{folder}/{file}"
            ours = FILE.fullmatch(file) and is_intact(self._store.read(path))
            if ours or DRAFT.fullmatch(file):
                self._store.delete(path)
        self._store.delete_if_empty(folder)

    def _names(self) -> list[str]:
        return sorted(filter(NAME.fullmatch, self._store.names(self._folder)))

    def _server_file(self, name: str) -> str:
        return f"{self._folder}/{name}/{SERVER}"

    def _client_file(self, name: str, client: int) -> str:
        return f"{self._folder}/{name}/client-{client}.safetensors"


def _started(rounds: Rounds, round: int) -> list[int]:
    return [member.id for member in rounds.setup.members if member.first <= round]
