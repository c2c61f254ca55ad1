"""Notes on what commands asked for and wrote. None holds a result, so damage is passed over."""

import json
from collections.abc import Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from hashlib import sha256
from operator import itemgetter
from typing import Any

from fedtap.results.seal import BLANK, is_intact, sealed
from fedtap.results.store import Store


def note_request(store: Store, runs: Mapping[str, Mapping[str, str]]) -> None:
    """Each run's ingredients, by its id. A command that is repeated replaces its own note."""
    name = sha256(" ".join(sorted(runs)).encode()).hexdigest()[:16]
    write_note(
        store, f"requests/{name}.json", {"time": datetime.now(UTC).isoformat(), "runs": runs}
    )


def read_requests(stores: Iterable[Store]) -> tuple[dict[str, datetime], dict[str, str]]:
    """By run id, when it was last asked for, and with which ingredients as JSON."""
    notes = (note for store in stores for note in _read(store, "requests"))
    times, ingredients = dict[str, datetime](), dict[str, Any]()
    for note in sorted(notes, key=itemgetter("time")):
        times |= dict.fromkeys(note["runs"], datetime.fromisoformat(note["time"]))
        ingredients |= note["runs"]
    return times, {run_id: json.dumps(each) for run_id, each in ingredients.items()}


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
