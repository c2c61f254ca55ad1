"""Writes a run's rows: one file per run in each table's folder."""

from collections.abc import Mapping, Sequence
from socket import gethostname
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from fedtap.errors import InputError, StoreError
from fedtap.results.schema import FORMAT_VERSION, SCHEMAS
from fedtap.results.store import Store

Row = dict[str, Any]
EMPTY = "schema"
"""A file without rows, so that a table can be read before its first run ends."""


def create_tables(store: Store) -> None:
    """Also proves, before any training, that the store takes our files."""
    try:
        if store.exists(_file("runs", EMPTY)):
            check_version(store, _read(store, EMPTY).schema)
        else:
            _check_vacant(store)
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
    if not store.exists(_file("runs", EMPTY)):
        raise StoreError(
            f"the node {gethostname()} does not see {store.location}. Give --out a folder that "
            "all nodes share, or a URI such as s3://bucket/results."
        )


def check_version(store: Store, schema: pa.Schema) -> None:
    version = int((schema.metadata or {}).get(b"format_version", 0))
    if version > FORMAT_VERSION:
        raise InputError(f"{store.location} has results of format {version}. Upgrade fedtap.")


def write_run(store: Store, row: Row, tables: Mapping[str, Sequence[Row]]) -> None:
    """The row in `runs` goes last: once it is there, all the others are."""
    run_id = row["run_id"]
    for table in SCHEMAS:
        if table != "runs":
            _write(store, table, run_id, tables.get(table, []))
    _write(store, "runs", run_id, [row | {"format_version": FORMAT_VERSION}])


def read_run(store: Store, run_id: str) -> Row | None:
    return _read(store, run_id).to_pylist()[0] if store.exists(_file("runs", run_id)) else None


def is_done(store: Store, run_id: str) -> bool:
    return _status(store, run_id) == "done"


def has_failed(store: Store, run_id: str) -> bool:
    return _status(store, run_id) == "failed"


def _status(store: Store, run_id: str) -> str | None:
    return (read_run(store, run_id) or {}).get("status")


def _file(table: str, name: str) -> str:
    return f"{table}/{name}.parquet"


def _read(store: Store, name: str) -> pa.Table:
    try:
        return pq.ParquetFile(pa.BufferReader(store.read(_file("runs", name)))).read()
    except pa.ArrowInvalid:
        path = f"{store.location}/{_file('runs', name)}"
        raise InputError(f"{path} is damaged. Delete it, and run the same command again.") from None


def _write(store: Store, table: str, name: str, rows: Sequence[Row]) -> None:
    content = pa.Table.from_pylist([row | {"run_id": name} for row in rows], SCHEMAS[table])
    buffer = pa.BufferOutputStream()
    pq.write_table(content, buffer, compression="zstd")
    store.write(_file(table, name), buffer.getvalue().to_pybytes())
