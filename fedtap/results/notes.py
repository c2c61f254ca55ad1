"""Notes on what commands asked for and wrote. None holds a result, so damage is passed over."""

import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from typing import Any

from fedtap.results.seal import BLANK, is_intact, sealed
from fedtap.results.store import Store


def note_request(store: Store, run_ids: Collection[str]) -> None:
    """One file per set of runs, so a command that is repeated replaces its own."""
    ids = sorted(run_ids)
    name = sha256(" ".join(ids).encode()).hexdigest()[:16]
    write_note(store, f"requests/{name}.json", {"time": datetime.now(UTC).isoformat(), "runs": ids})


def read_requests(store: Store) -> list[tuple[datetime, list[str]]]:
    return [(datetime.fromisoformat(n["time"]), n["runs"]) for n in _read(store, "requests")]


def note_begun(store: Store, run_id: str, point: dict[str, Any] | None) -> None:
    """Keep a point that Optuna chose, so that the search can take it up if its run is lost."""
    row = {"run_id": run_id, "status": "begun", "point": json.dumps(point)}
    write_note(store, f"points/{run_id}.json", row)


def begun(store: Store, ended: Collection[str] = ()) -> list[dict[str, Any]]:
    """Stand-ins for the rows of the runs that were begun and are not among `ended`."""
    return _read(store, "points", ended)


def write_note(store: Store, name: str, note: dict[str, Any]) -> None:
    store.write(name, sealed(json.dumps({"checksum": BLANK} | note).encode()))


def read_note(store: Store, name: str) -> dict[str, Any]:
    """Empty if it is missing or damaged."""
    with suppress(FileNotFoundError):
        if is_intact(content := store.read(name)):
            return json.loads(content)
    return {}


def _read(store: Store, folder: str, skipped: Collection[str] = ()) -> list[dict[str, Any]]:
    stems = {name.removesuffix(".json") for name in store.names(folder) if name.endswith(".json")}
    names = [f"{folder}/{stem}.json" for stem in sorted(stems.difference(skipped))]
    with ThreadPoolExecutor(store.readers) as pool:
        return [note for note in pool.map(partial(read_note, store), names) if note]
