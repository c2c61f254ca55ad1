"""Reads the tables into pandas."""

import os
import warnings
from collections.abc import Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
import pyarrow as pa

from fedtap.errors import DamagedFile, InputError
from fedtap.results.notes import read_requests
from fedtap.results.schema import SCHEMAS
from fedtap.results.store import Store
from fedtap.results.tables import DETAILS, NO_ROWS, has_tables, read_tables, stored_ids

Location = str | os.PathLike[str]


@dataclass(frozen=True, repr=False)
class Results:
    """The four tables, joined by `run_id`."""

    runs: pd.DataFrame
    metrics: pd.DataFrame
    rounds: pd.DataFrame
    prototypes: pd.DataFrame
    damaged: Mapping[str, str] = field(default_factory=dict)
    """The runs that were passed over, each with the path of its damaged or missing file."""

    def __repr__(self) -> str:
        counts = dict(self.runs["status"].value_counts()) | {"damaged": len(self.damaged)}
        return f"Results({', '.join(f'{n} {status}' for status, n in counts.items() if n)})"

    def select(self, run_ids: Collection[str]) -> "Results":
        """The same tables with only these runs."""
        tables = ((name, getattr(self, name)) for name in SCHEMAS)
        return replace(
            self, **{n: t[t["run_id"].isin(run_ids)].reset_index(drop=True) for n, t in tables}
        )


def load_results(
    location: Location | Sequence[Location], run_ids: Collection[str] | None = None
) -> Results:
    """Every run that has ended in these folders or URIs, also while a sweep is adding more."""
    places = [location] if isinstance(location, str | os.PathLike) else location
    results = read_results([Store(place) for place in places], run_ids)
    for remark in passed_over(results):
        warnings.warn(remark, stacklevel=2)
    return results


def passed_over(results: Results) -> list[str]:
    return [
        f"Run {run_id} is passed over, because {path} is damaged or missing. "
        "The command that made the run makes it again."
        for run_id, path in results.damaged.items()
    ]


def read_results(
    stores: list[Store], run_ids: Collection[str] | None = None, details: Collection[str] = DETAILS
) -> Results:
    """The tables other than `runs` and `details` are left empty, which saves memory."""
    joined, damaged = _read(_wanted(stores, run_ids), details)
    tables = {name: table.to_pandas() for name, table in joined.items()}
    (latest, ingredients), rows = read_requests(stores), tables["runs"]
    times = map(latest.get, rows["run_id"], rows["finished"])
    rows["requested"] = pd.Series(list(times), dtype=rows["finished"].dtype)
    rows["ingredients"] = rows["run_id"].map(ingredients)
    return Results(**tables, damaged=damaged)


def read_runs(store: Store) -> pa.Table:
    """The `runs` table, oldest first, without the runs that have a damaged file."""
    return _read(_wanted([store], None), ())[0]["runs"]


def _wanted(stores: list[Store], run_ids: Collection[str] | None) -> list[tuple[Store, str]]:
    stored = []
    for store in stores:
        if not (ids := stored_ids(store)) and not has_tables(store):
            raise InputError(
                f"{store.location} has no results. Give the --out of a run or a sweep."
            )
        stored += [(store, run_id) for run_id in sorted(ids)]
    if run_ids is None:
        return stored
    asked = {run_ids} if isinstance(run_ids, str | os.PathLike) else set(run_ids)
    if unknown := asked - {run_id for _, run_id in stored}:
        raise InputError(
            f"there is no run {min(map(str, unknown))} in "
            f"{' or '.join(store.location for store in stores)}. The second argument takes run "
            "ids; to load several folders, put them in a list: load_results([A, B])."
        )
    return [(store, run_id) for store, run_id in stored if run_id in asked]


def _read(
    wanted: list[tuple[Store, str]], details: Collection[str]
) -> tuple[dict[str, pa.Table], dict[str, str]]:
    """Oldest first. A run that is in several folders counts once: done if it can, then latest."""
    runs: dict[str, dict[str, pa.Table]] = {}
    damaged = {}
    with ThreadPoolExecutor(max((store.readers for store, _ in wanted), default=1)) as pool:
        readings = [pool.submit(read_tables, store, run_id, details) for store, run_id in wanted]
        for (_, run_id), reading in zip(wanted, readings, strict=True):
            try:
                run = reading.result()
                runs[run_id] = max(run, runs.get(run_id, run), key=_standing)
            except DamagedFile as file:
                damaged[run_id] = str(file)
    ordered = [NO_ROWS, *sorted(runs.values(), key=lambda run: _standing(run)[1])]
    tables = {name: pa.concat_tables(run[name] for run in ordered) for name in SCHEMAS}
    return tables, {run_id: file for run_id, file in damaged.items() if run_id not in runs}


def _standing(run: dict[str, pa.Table]) -> tuple[bool, int]:
    """Whether it is done, and when it ended."""
    return run["runs"]["status"][0].as_py() == "done", run["runs"]["finished"][0].value or 0


def worst_tenth(scores: pd.Series) -> float:
    """The mean of the lowest tenth of some clients' scores, with their number rounded up."""
    return np.sort(scores.to_numpy())[: -(-len(scores) // 10)].mean()
