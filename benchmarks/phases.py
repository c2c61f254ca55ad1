"""Where a round's seconds go, small and large, with inline clients on one core.

python benchmarks/phases.py [METHOD ...] [key=value ...]
"""

import sys
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any

import pandas as pd

import fedtap
from fedtap.config.text import parse_overrides
from fedtap.methods import METHODS

SMALL = {
    "tasks": dict.fromkeys(["sal", "semseg", "edge", "parts", "normals"], "active"),
    "rounds": 2,
    "data.holdout": 0,
    "execution.mode": "inline",
    "execution.save_models": False,
}
"""`quick` with all ten clients present. No task comes or goes, so LANDER synthesises nothing."""
LARGE = SMALL | {
    "clients_per_task": 1,
    "model": {
        "encoder": "swin_tiny_patch4_window7_224",
        "pretrained": False,
        "decoder_width": 48,
        "embedding_width": 256,
    },
    "data.train_images": 20,
    "train.batch_size": 1,
    "train.samples_per_round": 1,
}
"""The paper's network, for one step by each of five clients."""
OVERRIDES = [argument for argument in sys.argv[1:] if "=" in argument]
NAMES = [argument for argument in sys.argv[1:] if "=" not in argument]
PHASES = ["train", "aggregate", "download", "evaluate", "checkpoint"]


def timed(settings: dict[str, Any]) -> tuple[pd.DataFrame, float]:
    """Each round's phases, and the seconds outside all rounds."""
    with TemporaryDirectory() as out:
        start = perf_counter()
        rounds = fedtap.run(
            "quick", settings | parse_overrides(OVERRIDES), out=out, quiet=True
        ).rounds
        outside = perf_counter() - start - rounds["seconds"].sum()
    return rounds[[f"seconds_{phase}" for phase in PHASES]].set_axis(PHASES, axis=1), outside


def whole_runs() -> None:
    """The first round ends in a checkpoint, and the last scores every test image."""
    full_size = {"data.size": [512, 512], "data.test_images": 4, "eval.thresholds": 99}
    for size, settings in {"small": SMALL, "large": LARGE | full_size}.items():
        phases, outside = timed(settings | {"execution.checkpoint_every": 1})
        print(f"fedtap, {size}: {outside:.2f} s outside the rounds\n{phases.round(2)}", flush=True)


def second_rounds(method: str) -> None:
    line = f"{method:<16}"
    for settings in (SMALL, LARGE | {"data.size": [128, 128]}):
        if method != "fedtap-literal" or settings is SMALL:  # its matrices do not fit
            own = {"method.name": method, "data.test_images": 2, "execution.checkpoint_every": 2}
            last = timed(settings | own)[0].iloc[-1]
            line += f"{last['train'] + last['download']:>16.2f}{last['aggregate']:>8.2f}"
    print(line, flush=True)


if __name__ == "__main__":
    if not NAMES:
        whole_runs()
    print(f"{'':<16}{'small: clients':>16}{'server':>8}{'large: clients':>16}{'server':>8}")
    for name in NAMES or [n for n in METHODS.bundled if METHODS[n].needs != "stages"]:
        second_rounds(name)
