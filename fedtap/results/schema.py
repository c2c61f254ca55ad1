"""Every file of a table has exactly this schema, because pandas takes it from the first."""

import pyarrow as pa

FORMAT_VERSION = 2
"""Format 1 has the same columns, some with other meanings, and its files have no checksums."""
PHASES = ("download", "train", "evaluate", "aggregate", "checkpoint")

_VECTOR = pa.list_(pa.float32())
_COLUMNS: dict[str, dict[str, pa.DataType]] = {
    "runs": {
        "status": pa.string(),
        "error": pa.string(),
        "scenario": pa.string(),
        "method": pa.string(),
        "seed": pa.int64(),
        "M": pa.int64(),
        "tau_k": pa.float64(),
        "delta_add": pa.float64(),
        "clients_per_task": pa.int64(),
        "score": pa.float64(),
        "holdout_score": pa.float64(),
        "forgetting": pa.float64(),
        "seconds": pa.float64(),
        "finished": pa.timestamp("us", "UTC"),
        "device": pa.string(),
        "config": pa.string(),
        "point": pa.string(),
        "versions": pa.string(),
        "settings_id": pa.string(),
        "code_fingerprint": pa.string(),
        "data_fingerprint": pa.string(),
        "weights_fingerprint": pa.string(),
        "format_version": pa.int64(),
    },
    "metrics": {
        "round": pa.int32(),
        "client": pa.int32(),
        "task": pa.string(),
        "state": pa.string(),
        "split": pa.string(),
        "metric": pa.string(),
        "value": pa.float64(),
        "final": pa.bool_(),
    },
    "rounds": {
        "round": pa.int32(),
        "participants": pa.int32(),
        "clients": pa.list_(pa.int32()),
        "seconds": pa.float64(),
        **{f"seconds_{phase}": pa.float64() for phase in PHASES},
        "bytes_up": pa.int64(),
        "bytes_down": pa.int64(),
        "flops": pa.float64(),
        "embeddings": pa.list_(pa.struct({"client": pa.int32(), "vector": _VECTOR})),
    },
    "prototypes": {
        "round": pa.int32(),
        "pool": pa.string(),
        "prototype": pa.int32(),
        "added": pa.bool_(),
        "pruned": pa.bool_(),
        "usage": pa.float64(),
        "clients": pa.list_(pa.int32()),
        "vector": _VECTOR,
    },
}

SCHEMAS = {
    table: pa.schema({"run_id": pa.string(), **columns}, {"format_version": str(FORMAT_VERSION)})
    for table, columns in _COLUMNS.items()
}
