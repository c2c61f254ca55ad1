"""How each contender is started on a workload, and where its losses and scores are found."""

import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks.peers.measure import Command
from benchmarks.peers.outcome import METRICS, Outcome, key
from benchmarks.peers.workloads import Workload
from fedtap import load_results
from fedtap.provenance.settings import flatten

CORES = len(os.sched_getaffinity(0))
PFL_PORT = 29517
FEDTAP = (sys.executable, "-m", "benchmarks.peers.with_fedtap")


class Fedtap:
    def commands(self, workload: Workload, folder: Path) -> list[Command]:
        scenario, out = workload.write_scenario(folder), ("--out", folder / "results")
        if not workload.is_sweep:
            return [[*FEDTAP, "run", scenario, *workload.trials[0].split(), *out]]
        space = folder / "space.yaml"
        grid = {"seeds": workload.seeds, "space": workload.space} | workload.search
        space.write_text(json.dumps({"scenario": str(scenario), **grid}))
        return [[*FEDTAP, "sweep", space, *out]]

    def outcome(self, workload: Workload, folder: Path) -> Outcome:
        results = load_results(folder / "results")
        compared = ("loss",) if workload.is_stateless else METRICS
        metrics = results.metrics.query(f"metric in {list(compared)} and split != 'constant'")
        return {
            workload.trial_name(flatten(json.loads(run.config))): {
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
        scenario, trials = workload.write_scenario(folder), workload.trials_of(self.name, CORES)
        count = min(CORES, len(trials)) if self.process_per_core else 1
        shares, settings = [trials[index::count] for index in range(count)], [[]] * count
        if workload.is_stateless and self.name == "pfl":  # it can then divide a round's clients
            shares, settings = [trials] * CORES, list(map(_pfl_worker, range(CORES)))
        program = (self.python, "-m", "benchmarks.peers.peer", self.name, str(CORES // len(shares)))
        return [
            ["env", *own, *program, scenario, folder / f"outcome-{index}.json", *share]
            for index, (share, own) in enumerate(zip(shares, settings, strict=True))
        ]

    def outcome(self, workload: Workload, folder: Path) -> Outcome:
        outcome: Outcome = {}
        for file in folder.glob("outcome-*.json"):
            for trial, values in json.loads(file.read_text()).items():
                outcome.setdefault(trial, {}).update(values)
        return outcome


def _pfl_worker(rank: int) -> list[str]:
    addresses = ",".join(f"127.0.0.1:{PFL_PORT + other}" for other in range(CORES))
    return [f"PFL_WORKER_RANK={rank}", f"PFL_WORKER_ADDRESSES={addresses}", "GLOO_SOCKET_IFNAME=lo"]


Contender = Fedtap | Peer
