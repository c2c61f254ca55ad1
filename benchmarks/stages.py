"""Where each class-incremental method's seconds go, small and large, with clients on one core.

Two clients play two stages of one round each, on noise, from random weights.

python benchmarks/stages.py [METHOD ...]
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from PIL import Image

import fedtap
from fedtap.methods import METHODS

CLASSES = 8
APPLICABLE = [n for n in METHODS.bundled if METHODS.forms(n)[-1].needs != "label maps"]
COMMON = {
    "rounds": 2,
    "clients_per_task": 2,
    "stages": {"count": 2, "private_classes": 3, "public_classes": 1, "surrogate": 1},
    "stages.convnet.pretrained": False,
    "model.pretrained": False,
    "data.holdout": 0,
    "execution": {"mode": "inline", "save_models": False, "checkpoint_every": 2},
}
SIZES = {
    "small": (16, {}),
    "large": (2, {"model.encoder": "vit_base_patch16_224", "data.size": [224, 224]}),
}
"""Training images per class, and settings on top of `cifar100-small`."""
GENERATOR = {"generator_batch": 8, "generator_steps": 2}
SHRUNK = {
    "target": GENERATOR | {"batches": 2, "warm_up_batches": 1, "student_steps": 2},
    "mfcl": GENERATOR | {"replay_batch": 8},
    "fedtap-literal": {"d": 8},
}
"""Their defaults need a GPU, or more memory."""
PHASES = {"clients": ["train", "download"], "server": ["aggregate"], "scoring": ["evaluate"]}


def write_noise(root: Path, per_class: int) -> None:
    rng = np.random.default_rng(0)
    for split, count in (("train", per_class), ("test", per_class // 2)):
        for label in range(CLASSES):
            (folder := root / split / f"c{label}").mkdir(parents=True)
            for number in range(count):
                pixels = rng.integers(256, size=(32, 32, 3), dtype=np.uint8)
                Image.fromarray(pixels).save(folder / f"{number}.png")


def second_stage(method: str, settings: dict[str, Any]) -> str:
    own = {f"method.{key}": value for key, value in SHRUNK.get(method, {}).items()}
    with TemporaryDirectory() as out:
        settings = COMMON | settings | {"method.name": method} | own
        last = fedtap.run("cifar100-small", settings, out=out, quiet=True).rounds.iloc[-1]
    return "".join(f"{sum(last[f'seconds_{p}'] for p in some):>9.2f}" for some in PHASES.values())


if __name__ == "__main__":
    for size, (per_class, settings) in SIZES.items():
        print(f"{size:<16}{''.join(f'{phase:>9}' for phase in PHASES)}")
        with TemporaryDirectory() as root:
            write_noise(Path(root), per_class)
            for name in sys.argv[1:] or APPLICABLE:
                print(f"{name:<16}{second_stage(name, settings | {'data.root': root})}", flush=True)
