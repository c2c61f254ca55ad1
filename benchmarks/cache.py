"""Time and peak memory of building the cache for n and for 10n generated NYUD-style samples."""

import argparse
import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
from PIL import Image

from fedtap.data import cache
from fedtap.data.nyud import Nyud

HEIGHT, WIDTH = 240, 320


def generate(root: Path, count: int) -> None:
    """The training samples link to the same five files, which are decoded anew each time."""
    rng = np.random.default_rng(0)

    def blocks(high: int, *channels: int) -> np.ndarray:
        coarse = rng.integers(0, high, (HEIGHT // 8, WIDTH // 8, *channels), np.uint8)
        return coarse.repeat(8, axis=0).repeat(8, axis=1)

    pictures = {
        "images/0.jpg": blocks(256, 3),
        "segmentation/0.png": blocks(41),
        "edge/0.png": 255 * blocks(2),
        "normals/0.png": blocks(256, 3),
        "depth/0.png": 39 * blocks(256).astype(np.uint16),
    }
    for name, array in pictures.items():
        first = root / name
        first.parent.mkdir(parents=True)
        Image.fromarray(array).save(first)
        for sample in range(1, count):
            first.with_stem(str(sample)).hardlink_to(first)
    (root / "images/0.jpg").unlink()
    Image.fromarray(blocks(256, 3)).save(root / "images/0.jpg")
    (root / "gt_sets").mkdir()
    (root / "gt_sets/val.txt").write_text("0")
    (root / "gt_sets/train.txt").write_text("\n".join(map(str, range(1, count))))


def build(count: int) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds, and the process's peak memory in MB."""
    with tempfile.TemporaryDirectory() as folder:
        generate(Path(folder, "data"), count)
        os.environ["FEDTAP_CACHE"] = str(Path(folder, "cache"))
        source = Nyud(Nyud.Options.model_validate({"root": Path(folder, "data")}))
        wall, cpu = time.perf_counter(), time.process_time()
        cache.prepare(source, list(source.labels))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
        return time.perf_counter() - wall, time.process_time() - cpu, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("n", type=int, nargs="?", default=100)
    n = parser.parse_args().n
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh_process:
        small, large = fresh_process.map(build, (n, 10 * n))
    print(f"{'images':12}{n:>9}{10 * n:>9}{'ratio':>9}")
    for name, few, many in zip(("wall s", "CPU s", "peak MB"), small, large, strict=True):
        print(f"{name:12}{few:9.2f}{many:9.2f}{many / few:9.2f}")


if __name__ == "__main__":
    main()
