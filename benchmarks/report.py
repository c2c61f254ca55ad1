"""Time of `fedtap report` on a made-up sweep whose runs have about as many rows as `quick`."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import fedtap
from fedtap.results.schema import SCHEMAS
from fedtap.results.tables import as_file

SEEDS = 4
SMALL_DATA = [
    "data={size: [16, 16], train_images: 60, test_images: 8}",
    "method.M=21",  # so little training adds few prototypes: start with quick's usual pool
    "model.decoder_width=4",
    "train.samples_per_round=4",
    "eval.thresholds=5",
    "execution.mode=inline",
]


def make_up(out: Path, count: int) -> None:
    """Copies of one real run, under the settings of a random search and with planted scores."""
    source = out / "source"
    run_id = fedtap.run("quick", SMALL_DATA, out=source, quiet=True).runs["run_id"][0]
    tables = {name: pq.read_table(source / name / f"{run_id}.parquet") for name in SCHEMAS}
    (row,) = tables["runs"].to_pylist()
    config, rng = json.loads(row["config"]), np.random.default_rng(0)
    for index in range(count):
        config["seed"] = seed = index % SEEDS
        if seed == 0:
            config["method"] |= {
                "M": int(3 * 10 ** rng.random()),
                "tau_k": rng.uniform(0.3, 0.95),
                "delta_add": rng.uniform(0.1, 0.6),
            }
            config["clients_per_task"] = int(rng.choice([2, 3, 5]))
        score = 60 + 0.3 * seed + 3 * config["method"]["tau_k"] - config["clients_per_task"]
        changes = {
            "seed": seed,
            "config": json.dumps(config),
            "score": rng.normal(score, 0.5),
            "holdout_score": rng.normal(score, 0.5),
            "finished": row["finished"] + timedelta(minutes=index),
        }
        tables["runs"] = pa.Table.from_pylist([row | changes], SCHEMAS["runs"])
        for name, table in tables.items():
            (out / name).mkdir(exist_ok=True)
            copy = table.set_column(0, "run_id", pa.repeat(f"{index:016x}", len(table)))
            (out / name / f"{index:016x}.parquet").write_bytes(as_file(copy))
    print(", ".join(f"{count * len(table):,} rows of {name}" for name, table in tables.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000)
    parser.add_argument("--out", type=Path, help="keep the results and the report in this folder")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.out or Path(scratch)
        make_up(out, arguments.runs)
        start = time.perf_counter()
        subprocess.run([sys.executable, "-m", "fedtap", "report", out], check=True)
        seconds, usage = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        print(f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU", end=", ")
        print(f"{usage.ru_maxrss / 1e6:.2f} GB")


if __name__ == "__main__":
    main()
