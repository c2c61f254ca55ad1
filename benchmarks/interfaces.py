"""One run, from start to end, through each interface: python benchmarks/interfaces.py [WORK]...

Each WORK is a scenario with its overrides, in quotes. The default is a short and a whole `quick`.
The job goes to a Ray cluster that is already running on this machine, on loopback.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from socket import create_server
from tempfile import TemporaryDirectory
from time import perf_counter

from ray.cluster_utils import Cluster

from fedtap.cluster import start
from fedtap.config.layers import load_scenario
from fedtap.data import cache
from fedtap.federation.planner import Planner

WORK = sys.argv[1:] or ["quick rounds=1 'tasks={semseg: active}'", "quick"]
COMMAND = [sys.executable, "-m", "fedtap", "run"]
PYTHON = "import sys, fedtap; fedtap.run(sys.argv[1], sys.argv[2:-2], out=sys.argv[-1])"


def seconds(program: list[str], work: str) -> float:
    with TemporaryDirectory() as out:
        began = perf_counter()
        subprocess.run(
            [*program, *shlex.split(work), "--out", out], capture_output=True, check=True
        )
        return perf_counter() - began


def show(interface: str, program: list[str], more: str = "") -> None:
    figures = (f"{seconds(program, f'{work} {more}'):.1f} s" for work in WORK)
    print(f"{interface:<16}{', '.join(figures)}", flush=True)


@contextmanager
def job_server() -> Iterator[str]:
    with create_server(("127.0.0.1", 0)) as socket:
        port = socket.getsockname()[1]
    nowhere = {"RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/"}  # a head reports regardless
    same_cache = {"FEDTAP_CACHE": str(cache.directory())}
    with start.loopback_only() as home, start.environment({"HOME": home, **nowhere, **same_cache}):
        head = {"num_cpus": os.cpu_count(), "include_dashboard": True, "dashboard_port": port}
        cluster = Cluster(initialize_head=True, head_node_args=head)
        try:
            yield f"http://{cluster.webui_url}"
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    for work in WORK:
        name, *overrides = shlex.split(work)
        Planner().problem(load_scenario(name, overrides))  # fills the data's cache
    show("command", COMMAND)
    show("Python", [sys.executable, "-c", PYTHON])
    show("command, inline", COMMAND, "execution.mode=inline")
    with job_server() as address:
        ray = str(Path(sys.executable).with_name("ray"))
        show("job", [ray, "job", "submit", "--address", address, "--", *COMMAND])
