"""Writes a run's rows: one file per run in each table's folder."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from io import BytesIO
from socket import gethostname
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fedtap.errors import DamagedFile, InputError, StoreError
from fedtap.results.schema import FORMAT_VERSION, SCHEMAS
from fedtap.results.seal import BLANK, MARK, is_intact, sealed
from fedtap.results.store import Store

Row = dict[str, Any]
EMPTY = "schema"
"""A file without rows, so that a table can be read before its first run ends."""
DETAILS = [table for table in SCHEMAS if table != "runs"]
NO_ROWS = {table: pa.Table.from_batches([], schema) for table, schema in SCHEMAS.items()}
"""`Schema.empty_table` would import pandas into every actor."""


def create_tables(store: Store) -> None:
    """Also proves, before any training, that the store takes our files."""
    try:
        if not has_tables(store):
            _check_vacant(store)
        _make_way(store, EMPTY)
        for table in SCHEMAS:
            _write(store, table, EMPTY, [])
    except (StoreError, OSError) as error:
        cause = error.__cause__ or error
        raise InputError(
            f"cannot write to {store.location}: {getattr(cause, 'strerror', None) or cause}. "
            "Choose another place with --out."
        ) from None


def _check_vacant(store: Store) -> None:
    """Other files in a table's folder would stop pandas from reading it."""
    for table in SCHEMAS:
        for name in store.names(table):
            if not name.startswith(".") and not name.endswith(".parquet"):
                raise InputError(
                    f"{store.location}/{table} already holds {name}, which is not fedtap's. "
                    "Choose another place with --out."
                )


def check_tables(store: Store) -> None:
    """On a node that does not see the command's folder, the tables are not there."""
    if not has_tables(store):
        raise StoreError(
            f"the node {gethostname()} does not see {store.location}. Give --out a folder that "
            "all nodes share, or a URI such as s3://bucket/results."
        )


def write_run(store: Store, row: Row, tables: Mapping[str, Sequence[Row]]) -> None:
    """The row in `runs` goes last: once it is there, all the others are."""
    run_id = row["run_id"]
    _make_way(store, run_id)
    for table in DETAILS:
        _write(store, table, run_id, tables.get(table, []))
    _write(store, "runs", run_id, [row | {"format_version": FORMAT_VERSION}])


def _make_way(store: Store, name: str) -> None:
    """Files are overwritten only if they are as fedtap wrote them, and of no newer format."""
    try:
        for table in SCHEMAS:
            if store.exists(_file(table, name)):
                _read(store, table, name)
    except DamagedFile:
        store.set_aside(name, run_files(name))


def run_files(run_id: str) -> list[str]:
    return [_file(table, run_id) for table in SCHEMAS]


def stored_ids(store: Store) -> set[str]:
    """Of the runs that have ended, damaged or not. One that lost its row has its last detail."""
    names = [*store.names("runs"), *store.names(DETAILS[-1])]
    files = (name for name in names if name.endswith(".parquet") and name[0] != ".")
    return {name.removesuffix(".parquet") for name in files} - {EMPTY}


def has_tables(store: Store) -> bool:
    return store.exists(_file("runs", EMPTY))


def read_tables(store: Store, run_id: str, details: Collection[str] = ()) -> dict[str, pa.Table]:
    """Checks all four of the run's files. Tables other than `runs` and `details` are empty."""
    found = {table: _read(store, table, run_id, table in ("runs", *details)) for table in SCHEMAS}
    if found["runs"]["run_id"].to_pylist() != [run_id]:
        raise DamagedFile(f"{store.location}/{_file('runs', run_id)}")
    return found


def read_run(store: Store, run_id: str) -> Row:
    """Empty if the run has not ended, or one of its files is damaged."""
    with suppress(DamagedFile):
        return read_tables(store, run_id)["runs"].to_pylist()[0]
    return {}


def is_done(store: Store, run_id: str) -> bool:
    return read_run(store, run_id).get("status") == "done"


def has_failed(store: Store, run_id: str) -> bool:
    return read_run(store, run_id).get("status") == "failed"


def _file(table: str, name: str) -> str:
    return f"{table}/{name}.parquet"


def _read(store: Store, table: str, name: str, wanted: bool = True) -> pa.Table:
    """If its rows are not wanted, an intact file is not decoded."""
    path = f"{store.location}/{_file(table, name)}"
    try:
        content = store.read(_file(table, name))
    except FileNotFoundError:
        raise DamagedFile(path) from None
    if (intact := is_intact(content)) and not wanted:
        return NO_ROWS[table]
    try:
        rows = pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False)
        version = int((rows.schema.metadata or {})[b"format_version"])
    except (pa.ArrowException, OSError, KeyError, ValueError):
        raise DamagedFile(path) from None
    if intact and version > FORMAT_VERSION:
        raise InputError(f"{store.location} has results of format {version}. Upgrade fedtap.")
    if not (intact or (version == 1 and MARK not in content and rows.schema == SCHEMAS[table])):
        raise DamagedFile(path)
    return rows if wanted else NO_ROWS[table]


def _write(store: Store, table: str, name: str, rows: Sequence[Row]) -> None:
    content = pa.Table.from_pylist([row | {"run_id": name} for row in rows], SCHEMAS[table])
    store.write(_file(table, name), as_file(content))


def as_file(content: pa.Table) -> bytes:
    with pq.ParquetWriter(buffer := BytesIO(), content.schema, compression="zstd") as writer:
        writer.write_table(content)
        writer.add_key_value_metadata({"checksum": BLANK})
    return sealed(buffer.getvalue())
