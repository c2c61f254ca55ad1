"""How long each command takes to answer: python benchmarks/latency.py"""

import subprocess
import sys
from statistics import median
from time import perf_counter

COMMANDS = (
    "--help",
    "list",
    "run method.tauk=1",
    "run round=1 method.name=fedprox",
    "run method.name=fedprox method.muu=1",
    "run cifar100 data.root=. method.name=fedl2p method.top_k=99",
    "plan quick",
    "plan pascal-main",
)


def seconds(command: str) -> float:
    start = perf_counter()
    subprocess.run([sys.executable, "-m", "fedtap", *command.split()], capture_output=True)
    return perf_counter() - start


if __name__ == "__main__":
    for command in COMMANDS:
        print(f"{median(seconds(command) for _ in range(3)):6.2f} s  fedtap {command}")
