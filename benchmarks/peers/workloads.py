"""The work that every contender is given."""

import json
from argparse import Namespace
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SWIN_T = "swin_tiny_patch4_window7_224"
RATES = (0.001, 0.002, 0.003, 0.004)
LEAST_SCORING = {
    "tasks": {"semseg": "active"},
    "eval.every": 0,
    "data.holdout": 0,
    "data.test_images": 1,
}


@dataclass(frozen=True)
class Workload:
    name: str
    about: str
    settings: dict[str, Any]
    """On top of `quick` with the method `fedavg-encoder`."""
    timed: range = range(0)
    """The rounds behind the figures per round. Never the first, which includes start-up."""
    clients_in_a_round: int | None = None
    """Set where the cost of a client's round is of interest."""
    seeds: tuple[int, ...] = (0,)
    rates: tuple[float, ...] = RATES[-1:]

    @property
    def trials(self) -> list[str]:
        return [trial_name(seed, rate) for seed in self.seeds for rate in self.rates]

    @property
    def is_sweep(self) -> bool:
        return len(self.trials) > 1

    def write_scenario(self, folder: Path) -> Path:
        file = folder / "scenario.yaml"
        base = {"extends": "quick", "method.name": "fedavg-encoder"}
        file.write_text(json.dumps(base | self.settings))
        return file


def trial_name(seed: int, rate: float) -> str:
    return f"seed={seed} train.lr={rate}"


def sweep(options: Namespace) -> list[Workload]:
    rounds, seeds = options.sweep_rounds, tuple(range(options.sweep_seeds))
    about = f"{len(seeds) * len(RATES)} quick trials of {rounds} rounds"
    return [Workload("sweep", about, {"rounds": rounds}, seeds=seeds, rates=RATES)]


def run(options: Namespace) -> list[Workload]:
    rounds = options.run_rounds
    about = f"one quick run of {rounds} rounds, with its evaluation and fedtap's checkpoints"
    return [Workload("run", about, {"rounds": rounds}, range(2, rounds + 1))]


def exchange(options: Namespace) -> list[Workload]:
    rounds, encoder = options.exchange_rounds, options.exchange_encoder
    about = (
        f"10 {encoder} clients, {rounds} rounds without training; no checkpoints or saved models, "
        "and the last round, which alone evaluates, is not in the figures per round"
    )
    settings = LEAST_SCORING | {
        "rounds": rounds,
        "clients_per_task": 10,
        "method.name": "benchmarks.peers.nudge:Nudge",
        "model": {
            "encoder": encoder,
            "pretrained": encoder == "small",  # which has no weights to download
            "decoder_width": 48,
            "embedding_width": 256,
        },
        "execution": {"checkpoint_every": rounds, "save_models": False},
    }
    return [Workload("exchange", about, settings, range(2, rounds))]


def clients(options: Namespace) -> list[Workload]:
    rounds = options.clients_rounds
    settings = LEAST_SCORING | {"rounds": rounds, "execution.save_models": False}
    return [
        Workload(
            f"clients-{count}",
            f"{count} small clients, {rounds} rounds of 8 steps; "
            "each scores one image in the last round, and no models are saved",
            settings | {"clients_per_task": count},
            range(2, rounds + 1),
            count,
        )
        for count in options.clients
    ]


def startup(options: Namespace) -> list[Workload]:
    settings = LEAST_SCORING | {"rounds": 1, "train.samples_per_round": 4}
    return [Workload("startup", "two small clients take one step each", settings)]


WORKLOADS = {make.__name__: make for make in (startup, run, sweep, exchange, clients)}
