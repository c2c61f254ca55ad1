"""What commands have asked for. These notes hold no result, so a damaged one is passed over."""

import json
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any

from fedtap.results.seal import BLANK, is_intact, sealed
from fedtap.results.store import Store


def note_request(store: Store, run_ids: Collection[str]) -> None:
    """One file per set of runs, so a command that is repeated replaces its own."""
    ids = sorted(run_ids)
    name = sha256(" ".join(ids).encode()).hexdigest()[:16]
    _write(store, f"requests/{name}", {"time": datetime.now(UTC).isoformat(), "runs": ids})


def read_requests(store: Store) -> list[tuple[datetime, list[str]]]:
    return [(datetime.fromisoformat(n["time"]), n["runs"]) for n in _read(store, "requests")]


def note_begun(store: Store, run_id: str, point: dict[str, Any] | None) -> None:
    """Keep a point that Optuna chose, so that the search can take it up if its run is lost."""
    row = {"run_id": run_id, "status": "begun", "point": json.dumps(point)}
    _write(store, f"points/{run_id}", row)


def begun(store: Store, ended: Collection[str] = ()) -> list[dict[str, Any]]:
    """Stand-ins for the rows of the runs that were begun and are not among `ended`."""
    return _read(store, "points", ended)


def _write(store: Store, name: str, note: dict[str, Any]) -> None:
    store.write(f"{name}.json", sealed(json.dumps({"checksum": BLANK} | note).encode()))


def _read(store: Store, folder: str, skipped: Collection[str] = ()) -> list[dict[str, Any]]:
    stems = {name.removesuffix(".json") for name in store.names(folder) if name.endswith(".json")}
    names = [f"{folder}/{stem}.json" for stem in sorted(stems.difference(skipped))]
    with ThreadPoolExecutor(store.readers) as pool:
        return [json.loads(note) for note in pool.map(store.read, names) if is_intact(note)]
