import json

import pandas as pd
import pyarrow as pa
import pytest

from fedtap.results.load import Results, load_results
from fedtap.results.schema import SCHEMAS

BASE = {
    "name": "made-up",
    "clients_per_task": 2,
    "data.name": "scenes",
    "method.name": "fedtap",
    "train.samples_per_round": 32,
    "eval.thresholds": 99,
    "execution.threads": 1,
}


def nested(settings):
    config = {}
    for key, value in settings.items():
        *groups, name = key.split(".")
        group = config
        for part in groups:
            group = group.setdefault(part, {})
        group[name] = value
    return config


@pytest.fixture(scope="session")
def made_up():
    """Results from dicts: columns of `runs`, `set` for the config, and rows of the other tables."""

    def make(*runs):
        tables = {name: [] for name in SCHEMAS}
        for index, run in enumerate(runs):
            settings = BASE | run.get("set", {}) | {"seed": run.get("seed", 0)}
            identity = {"run_id": f"run{index}"}
            row = {
                "status": "done",
                "scenario": settings["name"],
                "method": settings["method.name"],
                "seed": settings["seed"],
                "score": 50.0,
                "finished": pd.Timestamp(index, unit="s", tz="UTC"),
                "config": json.dumps(nested(settings)),
                "code_fingerprint": "aaaaaaaaaaaa",
                "format_version": 2,
                "device": "cpu",
            }
            tables["runs"].append(identity | row | run)
            for name in ("metrics", "rounds", "prototypes"):
                tables[name] += [identity | row for row in run.get(name, [])]
        frames = {n: pa.Table.from_pylist(r, SCHEMAS[n]).to_pandas() for n, r in tables.items()}
        times = [run.get("requested", index) for index, run in enumerate(runs)]
        frames["runs"]["requested"] = pd.to_datetime(times, unit="s", utc=True)
        return Results(**frames)

    return make


@pytest.fixture(scope="session")
def study_folder(run_tiny, tmp_path_factory):
    """Real runs on two seeds: local, fedavg, and fedtap over a grid of two keys."""
    out = tmp_path_factory.mktemp("study")
    points = [["method.name=local"], ["method.name=fedavg"]]
    points += [[f"method.M={m}", f"method.tau_k={tau}"] for m in (3, 6) for tau in (0.5, 0.9)]
    for point in points:
        for seed in (0, 1):
            run_tiny(*point, f"seed={seed}", out=out)
    return out


@pytest.fixture(scope="session")
def study(study_folder):
    return load_results(study_folder)
