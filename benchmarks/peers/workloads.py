"""The work that every contender is given."""

import json
from argparse import Namespace
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from random import Random
from typing import Any

SWIN_T = "swin_tiny_patch4_window7_224"
RATES = (0.001, 0.002, 0.003, 0.004)
LEAST_SCORING = {
    "tasks": {"semseg": "active"},
    "eval.every": 0,
    "data.holdout": 0,
    "data.test_images": 1,
}


GRID = {
    "method.M": (5, 10, 20),
    "method.tau_k": (0.5, 0.7, 0.9),
    "method.delta_add": (0.1, 0.2, 0.3, 0.4, 0.5),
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
    space: dict[str, tuple] = field(default_factory=lambda: {"train.lr": RATES[-1:]})
    search: dict[str, Any] = field(default_factory=dict)
    """For fedtap, the keys of a space that is no grid."""
    shortened: tuple[str, ...] = ()
    """The peers that run only a sample of the trials. All take them equally long."""
    is_stateless: bool = False

    @property
    def trials(self) -> list[str]:
        points = product(self.seeds, *self.space.values())
        return [self.trial_name(dict(zip(("seed", *self.space), p, strict=True))) for p in points]

    @property
    def count(self) -> int:
        return self.search.get("samples", len(self.trials))

    @property
    def is_sweep(self) -> bool:
        return len(self.trials) > 1

    def trials_of(self, peer: str, cores: int) -> list[str]:
        if peer not in self.shortened:
            return self.trials
        return Random(0).sample(self.trials, min(cores, len(self.trials)))

    def trial_name(self, values: dict[str, Any]) -> str:
        return " ".join(f"{key}={values[key]}" for key in ("seed", *self.space))

    def write_scenario(self, folder: Path) -> Path:
        file = folder / "scenario.yaml"
        base = {"extends": "quick", "method.name": "fedavg-encoder"}
        file.write_text(json.dumps(base | self.settings))
        return file


def sweep(options: Namespace) -> list[Workload]:
    rounds, seeds = options.sweep_rounds, tuple(range(options.sweep_seeds))
    about = f"{len(seeds) * len(RATES)} quick trials of {rounds} rounds"
    return [Workload("sweep", about, {"rounds": rounds}, seeds=seeds, space={"train.lr": RATES})]


def grid(options: Namespace) -> list[Workload]:
    settings = {"rounds": options.grid_rounds, "method.name": "fedtap"}
    about = f"FedTAP's sensitivity grid: 45 quick trials of {options.grid_rounds} rounds"
    return [Workload("grid", about, settings, space=GRID, shortened=("flower", "pfl", "loop"))]


def optuna(options: Namespace) -> list[Workload]:
    (base,) = grid(options)
    ranges = {key: {"low": values[0], "high": values[-1]} for key, values in GRID.items()}
    search = {"search": "optuna", "samples": 12, "space": ranges}
    about = (
        f"12 quick trials of {options.grid_rounds} rounds, which Optuna picks in the grid's ranges"
    )
    return [replace(base, name="optuna", about=about, search=search)]


def devices(options: Namespace) -> list[Workload]:
    rounds = options.devices_rounds
    settings = {
        "extends": "fashion-devices",
        "method.name": "fedavg",
        "rounds": rounds,
        "data.root": str(options.fashion.resolve()),
        "eval.every": 0,
        "execution.save_models": False,
    }
    about = f"fashion-devices for {rounds} rounds, without the last, in which fedtap alone scores"
    space = {"train.lr": (0.1,)}
    return [Workload("devices", about, settings, range(2, rounds), space=space, is_stateless=True)]


def frozen(options: Namespace) -> list[Workload]:
    settings = {"extends": "nyud-frozen", "data.root": str(options.nyud.resolve())}
    about = f"8 nyud-frozen trials on {options.nyud.name}, with no features cached"
    space = {"train.lr": (0.00025, 0.0005)}
    return [
        Workload(
            "frozen", about, settings, seeds=(0, 1, 2, 3), space=space, shortened=("uncached",)
        )
    ]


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


WORKLOADS = {make.__name__: make for make in (startup, run, sweep, grid, optuna, exchange, clients)}
ON_REAL_DATA = {"devices": devices, "frozen": frozen}
