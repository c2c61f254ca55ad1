"""Time and memory of large federations, each in a process of its own.

Without state: 1,000 and 100,000 clients on made-up IDX files, with the same work in a round.
With state: 10,000 clients on `scenes`, killed after a checkpoint and resumed.

python benchmarks/federations.py [stateless] [METHOD ...]
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import fedtap

STATELESS = ["fashion-devices", "rounds=60", "train.epochs=null", "train.samples_per_round=20"]
STATEFUL = ["crowd", "clients_per_task=2000", "clients_per_round=50", "rounds=20"]
STATEFUL += ["data.train_images=11200", "data.test_images=32", "data.size=[32,32]"]
STATEFUL += ["tasks.parts=null", "tasks.depth=left"]  # a client's one image may show no parts
STATEFUL += ["eval.clients=10", "execution.checkpoint_every=10"]


def write_idx(folder: Path) -> None:
    rng = np.random.default_rng(0)
    for prefix, count in (("train", 100_000), ("t10k", 10_000)):
        images, labels = rng.integers(256, size=(count, 28, 28)), rng.integers(10, size=count)
        for role, array in (("images", images), ("labels", labels)):
            head = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            name = f"{prefix}-{role}-idx{array.ndim}-ubyte"
            (folder / name).write_bytes(head + array.astype(np.uint8).tobytes())


def run(settings: list[str], out: Path, until: str | None = None) -> float:
    """The peak memory in GB. With `until`, it is killed once a file of that pattern exists."""
    command = [sys.executable, "-m", "fedtap", "run", *settings, "eval.every=0", "--out", str(out)]
    command += ["execution.mode=inline", "execution.save_models=false"]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        if until and any(out.glob(until)):
            process.kill()
        time.sleep(0.2)
    return ended[2].ru_maxrss * 1024 / 1e9


def report(name: str, peak: float, out: Path) -> None:
    results = fedtap.load_results(out)
    assert results.runs["status"].tolist() == ["done"], results.runs["error"]
    rounds, clients = results.rounds, results.rounds["clients"].explode().nunique()
    seconds = (rounds["seconds"] - rounds["seconds_checkpoint"]).median()
    print(f"{name}: {seconds:.3f} s a round, {peak:.2f} GB; {clients} clients trained", flush=True)


if __name__ == "__main__":
    for work in sys.argv[1:] or ["stateless", "fedtap", "fedavg"]:
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            if work == "stateless":
                write_idx(folder)
                for clients in (1000, 100_000):
                    settings = [*STATELESS, f"data.root={folder}", f"clients_per_task={clients}"]
                    out = folder / str(clients)
                    report(f"{clients} without state", run(settings, out), out)
            else:
                settings = [*STATEFUL, f"method.name={work}"]
                killed = run(settings, folder, until="checkpoints/*/*/server.safetensors")
                report(f"10000 under {work}", max(killed, run(settings, folder)), folder)
