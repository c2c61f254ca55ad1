"""How each contender is started on a workload, and where its losses and scores are found."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.measure import Command
from benchmarks.peers.outcome import METRICS, Outcome, key
from benchmarks.peers.workloads import Workload, trial_name
from fedtap import load_results

CORES = len(os.sched_getaffinity(0))
FEDTAP = (sys.executable, "-m", "benchmarks.peers.with_fedtap")


class Fedtap:
    def commands(self, workload: Workload, folder: Path) -> list[Command]:
        scenario, out = workload.write_scenario(folder), ("--out", folder / "results")
        if not workload.is_sweep:
            return [[*FEDTAP, "run", scenario, *workload.trials[0].split(), *out]]
        space = folder / "space.yaml"
        grid = {"seeds": workload.seeds, "space": {"train.lr": workload.rates}}
        space.write_text(json.dumps({"scenario": str(scenario), **grid}))
        return [[*FEDTAP, "sweep", space, *out]]

    def outcome(self, folder: Path) -> Outcome:
        results = load_results(folder / "results")
        metrics = results.metrics.query(f"metric in {METRICS} and split != 'constant'")
        return {
            trial_name(run.seed, json.loads(run.config)["train"]["lr"]): {
                key(row.round, row.client, row.split, row.metric): row.value
                for row in metrics[metrics.run_id == run.run_id].itertuples()
            }
            for run in results.runs.itertuples()
        }


@dataclass(frozen=True)
class Peer:
    name: str
    python: Path
    process_per_core: bool = True
    """In a sweep. Otherwise, and in a single run, one process has all the cores."""

    def commands(self, workload: Workload, folder: Path) -> list[Command]:
        scenario, trials = workload.write_scenario(folder), workload.trials
        count = min(CORES, len(trials)) if self.process_per_core else 1
        program = (self.python, "-m", "benchmarks.peers.peer", self.name, str(CORES // count))
        return [
            [*program, scenario, folder / f"outcome-{index}.json", *trials[index::count]]
            for index in range(count)
        ]

    def outcome(self, folder: Path) -> Outcome:
        parts = (json.loads(file.read_text()) for file in folder.glob("outcome-*.json"))
        return {trial: values for part in parts for trial, values in part.items()}


Contender = Fedtap | Peer
