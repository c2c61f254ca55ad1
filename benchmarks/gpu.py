"""Time a round of the paper in fedtap, and in a sequential eager mixed-precision loop.

Run it as `python -m benchmarks.gpu`. Both sides train `fedavg-encoder` in bfloat16 from the same
random weights on the same samples of `scenes`; only the random augmentations differ. The first
round, which includes start-up, and the last, which evaluates, are not in the figure per round.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from benchmarks.peers import with_loop
from benchmarks.peers.client import Trial
from benchmarks.peers.contenders import CORES, FEDTAP
from benchmarks.peers.environment import ROOT, private_variables
from benchmarks.peers.measure import measure
from benchmarks.peers.workloads import SWIN_T
from fedtap.data.augment import training_batch
from fedtap.members import Member
from fedtap.models.learner import Batch
from fedtap.problems.dense import DensePrediction
from fedtap.seeding import generator

TASKS = ("sal", "semseg", "edge", "parts", "normals")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


class Samples(Dataset):
    """Every training sample of a run in the order of its use, augmented on the CPU."""

    def __init__(self, problem: DensePrediction) -> None:
        self._problem, count = problem, problem.scenario.train.samples_per_round
        self._order = [
            (member.task, index)
            for round in range(1, problem.scenario.rounds + 1)
            for member in problem.members
            for index in problem.shard(member).draw(round, count)
        ]

    def __len__(self) -> int:
        return len(self._order)

    def __getitem__(self, position: int) -> tuple[Tensor, Tensor]:
        scenario, data = self._problem.scenario, self._problem.dataset.train
        task, index = self._order[position]
        images, targets = training_batch(
            [data.get("image", index)],
            [data.get(scenario.label_of(task), index)],
            self._problem.tasks[task],
            scenario.data,
            generator(scenario.seed, "augment", position),
            torch.device("cpu"),
        )
        return images[0], targets[0]


class LoadedTrial(Trial):
    """One DataLoader serves the whole run, so its workers start once and always read ahead."""

    def __init__(self, file: Path, workers: int) -> None:
        super().__init__(file, "", DEVICE)
        samples, size = Samples(self.problem), self.scenario.train.batch_size
        loader = DataLoader(samples, size, num_workers=workers, pin_memory=DEVICE == "cuda")
        self._batches = iter(loader)

    def batches(self, member: Member, round: int, _: object) -> Iterator[Batch]:
        for tensors in islice(
            self._batches,
            self.problem.scenario.train.samples_per_round // self.scenario.train.batch_size,
        ):
            yield Batch(*(tensor.to(self.device, non_blocking=True) for tensor in tensors))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("settings", nargs="*", metavar="key=value", help="for fedtap alone, as execution.workers=4")
    add("--encoder", default=SWIN_T, help="`small`, or a name from timm")
    add("--size", type=int, default=512, help="of the images")
    add("--images", type=int, default=200, help="to render; clients draw from them repeatedly")
    add("--steps", type=int, default=124, help="of 4 images, per client and round")
    add("--clients-per-task", type=int, default=2, help=f"of {len(TASKS)} tasks")
    add("--timed-rounds", type=int, default=2, help="between the first and the last")
    add("--loader-workers", type=int, default=min(CORES, 8), help="of the loop's DataLoader")
    add("--out", type=Path, default=ROOT / "results/bench/gpu", help="for the logs")
    add("--loop", type=Path, help=argparse.SUPPRESS)
    return parser.parse_args()


def scenario(options: argparse.Namespace) -> dict:
    return {
        "extends": "pascal-main",
        "rounds": options.timed_rounds + 2,
        "clients_per_task": options.clients_per_task,
        "tasks": dict.fromkeys(TASKS, "active"),
        "method.name": "fedavg-encoder",
        "data": {
            "name": "scenes",
            "size": [options.size, options.size],
            "train_images": options.images,
            "test_images": 4,
        },
        "model": {"encoder": options.encoder, "pretrained": options.encoder == "small"},
        "train": {"samples_per_round": 4 * options.steps, "precision": "bfloat16"},
        "eval": {"every": 0, "thresholds": 1},
    }


def compare(options: argparse.Namespace) -> None:
    out, timed, seconds = options.out.resolve(), range(2, options.timed_rounds + 2), {}
    out.mkdir(parents=True, exist_ok=True)
    file = out / "scenario.yaml"
    file.write_text(json.dumps(scenario(options)))
    with private_variables(out.parent / "cache") as variables, TemporaryDirectory() as results:
        commands = {
            "fedtap": [*FEDTAP, "run", file, *options.settings, "--out", results],
            "loop": [sys.executable, "-m", "benchmarks.gpu", *sys.argv[1:], "--loop", file],
        }
        for name, command in commands.items():
            usage = measure([command], variables, out / f"{name}.log")
            seconds[name], cpu = usage.per_round(timed)
            print(
                f"{name}: {seconds[name]:.2f} s and {cpu:.2f} CPU s a round, "
                f"{usage.peak_bytes / 2**30:.1f} GiB of host memory",
                flush=True,
            )
    device = torch.cuda.get_device_name() if DEVICE == "cuda" else "the CPU"
    print(f"On {device}, fedtap is {seconds['loop'] / seconds['fedtap']:.2f}× as fast as the loop.")


def main() -> None:
    options = parse_options()
    if options.loop:
        with_loop.run([LoadedTrial(options.loop, options.loader_workers)], CORES)
    else:
        compare(options)


if __name__ == "__main__":
    main()
