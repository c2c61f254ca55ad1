"""Each method's server at Swin-T size with ten clients, beside the least that it could cost.

The floor is one Gram product if the method needs one, plus one weighted sum of ten updates per
distinct output, in plain torch on stacked float32 rows. Memory is the peak beyond the uploads, the
downloads and the state that the round began with, as Linux counts it.

python benchmarks/server.py [METHOD ...] [key=value ...]
"""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter, process_time

import torch

from fedtap.config.layers import load_scenario
from fedtap.config.text import parse_overrides
from fedtap.federation.client import Client
from fedtap.federation.planner import Planner
from fedtap.methods import METHODS
from fedtap.methods.base import Method
from fedtap.methods.messages import Upload

CLIENTS = 10
NEEDS_GRAM = {"mocha": ["encoder"], "matfl": ["encoder"], "fedhca2": ["encoder", "decoder"]}
NO_FLOOR = ("local", "central", "fedtap-literal")  # two send nothing, and one cannot fit
OVERRIDES = [argument for argument in sys.argv[1:] if "=" in argument]
SETTINGS = parse_overrides(OVERRIDES) | {
    "tasks": dict.fromkeys(["sal", "semseg", "edge", "parts", "normals"], "active"),
    "data": {"name": "scenes", "size": [64, 64], "train_images": 50, "test_images": 10},
    "model.pretrained": False,
    "train": {"batch_size": 1, "samples_per_round": 1},
}


def seconds(work: Callable[[], object]) -> float:
    start = process_time()
    work()
    return process_time() - start


def memory(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0])


def server_and_uploads(name: str) -> tuple[Method, dict[int, Upload]]:
    """One client takes a real step, and the others' uploads scatter around its own.

    Each task's have random signs of their own, so that tasks are as unlike as real ones.
    """
    problem = Planner().problem(load_scenario("pascal-main", SETTINGS | {"method.name": name}))
    server, everyone = problem.method(), range(CLIENTS)
    server.prepare()
    client = Client(problem, problem.method(), problem.members[0].task, torch.device("cpu"))
    client.load(problem.members[0], 1, client.state())
    client.receive(server.open_round(1, everyone, everyone)[0], ends_round=False)
    ((_, message, attributes, _),) = client.train()
    signs = {
        task: {
            name: torch.randn_like(update).sign_() if name in server.shares else 1
            for name, update in message.items()
        }
        for task in problem.tasks
    }
    server.arrived = {
        member.id: Upload(
            {k: v * torch.rand_like(v) * signs[member.task][k] for k, v in message.items()}
        )
        for member in problem.members
    }
    for upload in server.arrived.values():
        vars(upload).update(attributes)
    return server, server.arrived


def measure(name: str) -> str:
    server, uploads = server_and_uploads(name)
    server.aggregate(1, uploads)
    times, waits, peaks = [], [], []
    for round in (2, 3, 4):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before, start, began = memory("VmRSS"), process_time(), perf_counter()
        sent = [*server.open_round(round, list(uploads), []).values()]
        sent += server.aggregate(round, uploads).values()
        times.append(process_time() - start)
        waits.append(perf_counter() - began)
        outputs = {id(tensor): tensor.numel() for message in sent for tensor in message.values()}
        peaks.append(memory("VmHWM") - before - 4 * sum(outputs.values()))
        del sent

    rows = {part: torch.stack([up[part] for up in uploads.values()]) for part in server.shares}
    weights, encoders = torch.rand(CLIENTS), rows["encoder"]
    per_weight = median(seconds(lambda: weights @ encoders) for _ in range(3)) / encoders.shape[1]
    floor = per_weight * sum(outputs.values())
    floor += sum(seconds(lambda p=p: rows[p] @ rows[p].T) for p in NEEDS_GRAM.get(name, ()))
    models = max(0, *peaks) / server.initial.vector.nbytes
    took, waited = median(times), median(waits)
    return f"{name:<16}{waited:>9.2f}{took:>9.2f}{floor:>9.2f}{took / floor:>8.1f}{models:>14.2f}"


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    print(f"{'method':<16}{'wall s':>9}{'CPU s':>9}{'floor':>9}{'ratio':>8}{'extra models':>14}")
    dense = [n for n in METHODS.bundled if n not in NO_FLOOR and METHODS[n].needs != "stages"]
    for method in [name for name in sys.argv[1:] if name not in OVERRIDES] or dense:
        print(measure(method), flush=True)
