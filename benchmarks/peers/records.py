"""Makes measurements, and keeps each in a file of its own as soon as it is made."""

import json
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.peers.contenders import CORES, Contender
from benchmarks.peers.measure import Usage, measure
from benchmarks.peers.outcome import Outcome
from benchmarks.peers.workloads import Workload
from fedtap.data.features import PREFIX

Record = dict[str, Any]
CACHE_DATA = """
import sys
from fedtap.config.layers import load_scenario
from fedtap.federation.planner import Planner
Planner().problem(load_scenario(sys.argv[1]))
"""


@dataclass(frozen=True)
class Records:
    folder: Path
    variables: Mapping[str, str]

    def warm_up(self, workload: Workload, contender: Contender) -> None:
        """Run it unrecorded, so that no measurement pays for a first import."""
        self._run(workload, contender, self.folder / "warm-up.log")

    def cache_data(self, workload: Workload) -> None:
        with TemporaryDirectory() as scratch:
            command = [sys.executable, "-c", CACHE_DATA, workload.write_scenario(Path(scratch))]
            measure([command], self.variables, self.folder / "warm-up.log")

    def take(self, workload: Workload, name: str, contender: Contender, repeat: int) -> Record:
        """A measurement that this folder already has is not made again."""
        file = self.folder / f"{workload.name}-{name}-{repeat}.json"
        if file.exists() and (record := json.loads(file.read_text()))["about"] == workload.about:
            return record
        usage, outcome = self._run(workload, contender, file.with_suffix(".log"))
        record = {
            "about": workload.about,
            "cores": CORES,
            "figures": figures(workload, name, usage),
        }
        record |= {"usage": asdict(usage), "outcome": outcome}
        partial = file.with_suffix(".partial")
        partial.write_text(json.dumps(record))
        partial.replace(file)
        return record

    def _run(self, workload: Workload, contender: Contender, log: Path) -> tuple[Usage, Outcome]:
        for features in Path(self.variables["FEDTAP_CACHE"]).glob(f"{PREFIX}*"):
            rmtree(features)
        with TemporaryDirectory(dir=self.folder) as scratch:
            usage = measure(contender.commands(workload, Path(scratch)), self.variables, log)
            return usage, contender.outcome(workload, Path(scratch))


def figures(workload: Workload, name: str, usage: Usage) -> dict[str, float]:
    found = {"wall s": usage.wall, "CPU s": usage.cpu, "peak GiB": usage.peak_bytes / 2**30}
    if name in workload.shortened:  # its start, its first round and its exit count only once
        more = workload.count / len(workload.trials_of(name, CORES)) - 1
        for figure, first, last in zip(found, usage.first_mark, max(usage.marks.values())):  # noqa: B905
            found[figure] += more * (last - first)
    if workload.is_sweep:
        return found | {"trials/hour": 3600 * workload.count / found["wall s"]}
    found["wall s to end of round 1"] = usage.marks[1][0]
    if workload.timed:
        wall, cpu = usage.per_round(workload.timed)
        found |= {"wall s/round": wall, "CPU s/round": cpu}
        if clients := workload.clients_in_a_round:
            found["wall ms/client-round"] = 1000 * wall / clients
            found["CPU ms/client-round"] = 1000 * cpu / clients
    return found
