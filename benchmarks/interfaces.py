"""One run, from start to end, through each interface: python benchmarks/interfaces.py

The job goes to a Ray cluster that is already running on this machine, on loopback.
"""

import os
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
from fedtap.data import cache

WORK = {"one round": ["rounds=1", "tasks={semseg: active}"], "quick": []}
COMMAND = [sys.executable, "-m", "fedtap", "run", "quick"]
PYTHON = "import sys, fedtap; fedtap.run('quick', sys.argv[1:-2], out=sys.argv[-1])"


def seconds(program: list[str], settings: list[str]) -> float:
    with TemporaryDirectory() as out:
        began = perf_counter()
        subprocess.run([*program, *settings, "--out", out], capture_output=True, check=True)
        return perf_counter() - began


def show(interface: str, program: list[str]) -> None:
    figures = (f"{work}: {seconds(program, settings):.1f} s" for work, settings in WORK.items())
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
    seconds([*COMMAND, "execution.mode=inline"], WORK["one round"])  # fills the data's cache
    show("command", COMMAND)
    show("Python", [sys.executable, "-c", PYTHON])
    show("command, inline", [*COMMAND, "execution.mode=inline"])
    with job_server() as address:
        ray = str(Path(sys.executable).with_name("ray"))
        show("job", [ray, "job", "submit", "--address", address, "--", *COMMAND])
