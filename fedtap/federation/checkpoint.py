"""Saves and restores a run between two rounds.

A checkpoint is a folder with a file per client and then the server's, which completes it.
"""

import json
from secrets import token_hex
from time import monotonic

from safetensors import SafetensorError

from fedtap.errors import RunError
from fedtap.federation import tree
from fedtap.federation.plan import Plan
from fedtap.federation.rounds import Rounds
from fedtap.results.store import Store

FORMAT_VERSION = 1
SERVER = "server.safetensors"
BEGUN = "trial/point.json"
SPACING = 30
"""Rounds are played for this many times what a checkpoint costs before the next is written."""
LEAST_SECONDS = 30
ASSUMED_WEIGHTS_PER_SECOND = 2e7
"""Estimates the cost of the first checkpoint."""


def checkpoint_folder(plan: Plan) -> str:
    return f"checkpoints/{plan.settings_id}-{plan.run_id}"


def note_begun(store: Store, plan: Plan) -> None:
    """Keep a trial's point with its checkpoints, so that an interrupted search can take it up."""
    row = {"run_id": plan.run_id, "status": "begun", "point": json.dumps(plan.point)}
    store.write(f"{checkpoint_folder(plan)}/{BEGUN}", json.dumps(row).encode())


def begun(store: Store) -> list[dict[str, str]]:
    files = (f"checkpoints/{folder}/{BEGUN}" for folder in sorted(store.names("checkpoints")))
    return [json.loads(store.read(file)) for file in files if store.exists(file)]


class Checkpoints:
    def __init__(self, store: Store, plan: Plan) -> None:
        self._store, self._folder = store, checkpoint_folder(plan)
        self._every = plan.execution.checkpoint_every
        self._cost = plan.footprint.weights * plan.clients / ASSUMED_WEIGHTS_PER_SECOND
        self._since = monotonic()

    def due(self, round: int) -> bool:
        if self._every:
            return round % self._every == 0
        return monotonic() - self._since > max(LEAST_SECONDS, SPACING * self._cost)

    def save(self, rounds: Rounds) -> None:
        start, name = monotonic(), f"{rounds.round:08}-{token_hex(4)}"
        for client in _started(rounds):  # one at a time, to keep the server's memory flat
            state = rounds.clients.call("state", rounds.round, {client: ()})[client]
            tree.save(self._store, self._client_file(name, client), state)
        state = {"format_version": FORMAT_VERSION, **rounds.state()}
        tree.save(self._store, f"{self._folder}/{name}/{SERVER}", state)
        for other in self._store.names(self._folder):
            if other < name:
                self._store.remove(f"{self._folder}/{other}")
        self._since = monotonic()
        self._cost = self._since - start

    def restore(self, rounds: Rounds) -> bool:
        """Load the latest complete checkpoint, if there is one."""
        for name in sorted(self._store.names(self._folder), reverse=True):
            if SERVER in self._store.names(f"{self._folder}/{name}"):
                try:
                    self._load(name, rounds)
                except (FileNotFoundError, SafetensorError) as error:
                    raise RunError(
                        f"the checkpoint in {self._store.location}/{self._folder} is damaged "
                        f"({error}). Delete that folder to start this run afresh."
                    ) from error
                return True
        return False

    def clear(self) -> None:
        self._store.remove(self._folder)

    def _load(self, name: str, rounds: Rounds) -> None:
        rounds.load_state(tree.load(self._store, f"{self._folder}/{name}/{SERVER}"))
        for client in _started(rounds):
            state = tree.load(self._store, self._client_file(name, client))
            rounds.clients.call("restore", rounds.round, {client: (state,)})

    def _client_file(self, name: str, client: int) -> str:
        return f"{self._folder}/{name}/client-{client}.safetensors"


def _started(rounds: Rounds) -> list[int]:
    return [member.id for member in rounds.setup.members if member.first <= rounds.round]
