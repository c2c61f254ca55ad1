"""Reads the tables into pandas."""

import os
from collections.abc import Collection
from dataclasses import dataclass

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from fedtap.errors import InputError
from fedtap.results.schema import SCHEMAS
from fedtap.results.store import Store
from fedtap.results.tables import EMPTY, check_version


@dataclass(frozen=True, repr=False)
class Results:
    """The four tables, joined by `run_id`."""

    runs: pd.DataFrame
    metrics: pd.DataFrame
    rounds: pd.DataFrame
    prototypes: pd.DataFrame

    def __repr__(self) -> str:
        counts = self.runs["status"].value_counts()
        return f"Results({', '.join(f'{n} {status}' for status, n in counts.items())})"

    def select(self, run_ids: Collection[str]) -> "Results":
        """The same tables with only these runs."""
        tables = vars(self).items()
        return Results(
            **{n: t[t["run_id"].isin(run_ids)].reset_index(drop=True) for n, t in tables}
        )


def load_results(
    location: str | os.PathLike[str], run_ids: Collection[str] | None = None
) -> Results:
    """Every run that has ended in this folder or URI, also while a sweep is adding more."""
    store = Store(location)
    runs = read_runs(store, run_ids)
    ended = runs["run_id"].to_pylist()
    others = {table: _read(store, table, ended) for table in SCHEMAS if table != "runs"}
    return Results(runs.to_pandas(), **{name: table.to_pandas() for name, table in others.items()})


def read_runs(store: Store, run_ids: Collection[str] | None = None) -> pa.Table:
    """The `runs` table, oldest first."""
    names = [name for name in store.names("runs") if name.endswith(".parquet") and name[0] != "."]
    if not names:
        raise InputError(f"{store.location} has no results. Give the --out of a run or a sweep.")
    stored = {name.removesuffix(".parquet") for name in names}
    wanted = stored if run_ids is None else stored & {*run_ids, EMPTY}
    return _read(store, "runs", sorted(wanted, key=lambda name: name != EMPTY)).sort_by("finished")


def _read(store: Store, table: str, names: list[str]) -> pa.Table:
    if not names:
        return SCHEMAS[table].empty_table()
    paths = [store.path(f"{table}/{name}.parquet") for name in names]
    try:
        files = pyarrow.dataset.dataset(paths, format="parquet", filesystem=store.filesystem)
        check_version(store, files.schema)
        return files.to_table()
    except (pa.ArrowInvalid, FileNotFoundError) as error:
        raise InputError(
            f"a file of {store.location}/{table} is missing or damaged ({error}). "
            "Restore it, or delete the file of that name in runs/ and repeat the run."
        ) from None
