"""How long each command takes to answer, and how long a round of each method takes.

python benchmarks/latency.py
"""

import subprocess
import sys
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

import fedtap
from fedtap.methods import METHODS

COMMANDS = (
    "--help",
    "list",
    "run method.tauk=1",
    "run round=1 method.name=fedprox",
    "run method.name=fedprox method.muu=1",
    "plan quick",
    "plan pascal-main",
)
EVERYONE = {
    "tasks": dict.fromkeys(["sal", "semseg", "edge", "parts", "normals"], "active"),
    "rounds": 3,
    "data.test_images": 8,
    "data.holdout": 0,
    "execution": {"mode": "inline", "save_models": False},
}
"""`quick` with all ten clients present. No task comes or goes, so LANDER synthesises nothing."""


def command_seconds(command: str) -> float:
    start = perf_counter()
    subprocess.run([sys.executable, "-m", "fedtap", *command.split()], capture_output=True)
    return perf_counter() - start


def round_seconds(method: str) -> tuple[float, float]:
    """Training and the server, in the last round, on one core."""
    with TemporaryDirectory() as out:
        results = fedtap.run("quick", EVERYONE | {"method.name": method}, out=out, quiet=True)
    last = results.rounds.iloc[-1]
    return last["seconds_train"], last["seconds_aggregate"]


if __name__ == "__main__":
    for command in COMMANDS:
        print(f"{median(command_seconds(command) for _ in range(3)):6.2f} s  fedtap {command}")
    for method in METHODS.bundled:
        print("{:6.2f} s training  {:5.2f} s on the server ".format(*round_seconds(method)), method)
