"""A sweep of very short runs at two sizes, the larger one killed and resumed three times.

python benchmarks/scale.py [SMALL] [LARGE]
"""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import psutil

import fedtap

SPACE = """
search: random
set:
  tasks: {sal: active}
  rounds: 2
  data: {size: [16, 16], train_images: 20, test_images: 4}
  model: {decoder_width: 4, embedding_width: 8}
  train: {samples_per_round: 4}
  method: {tpl_steps: 1}
space:
  method.tau_k: {low: 0.1, high: 0.9}
"""


def sweep(folder: Path, trials: int, kill_at: int | None = None) -> float:
    """Returns the driver's peak resident memory in MB."""
    out, peak = folder / str(trials), 0
    line = ["-m", "fedtap", "sweep", folder / "space.yaml", f"samples={trials}", "--out", out]
    driver = psutil.Popen(
        [sys.executable, *line], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    while driver.poll() is None:
        peak = max(peak, driver.memory_info().rss)
        if kill_at and len(list(out.glob("runs/*.parquet"))) > kill_at:
            for process in [driver, *driver.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            driver.wait()
            return peak / 1e6
        time.sleep(0.5)
    if driver.returncode:
        raise SystemExit(f"the sweep exited with {driver.returncode}")
    return peak / 1e6


def seconds_per_trial(out: Path) -> float:
    """The mean time between two trials' ends, without the gaps in which a command was starting."""
    gaps = fedtap.load_results(out).runs["finished"].diff().dt.total_seconds().dropna()
    return float(np.mean(gaps[gaps < 3]))


def main(small: int = 100, large: int = 1000) -> None:
    with TemporaryDirectory() as name:
        (folder := Path(name)).joinpath("space.yaml").write_text(SPACE)
        memory = [sweep(folder, small)]
        # Killed early, so that the last command runs most of the trials and its growth shows.
        kills = [large * percent // 100 for percent in (2, 5, 8)]
        memory.append(max(sweep(folder, large, kill_at) for kill_at in [*kills, None]))
        pace = [seconds_per_trial(folder / str(trials)) for trials in (small, large)]
        start = time.perf_counter()
        results = fedtap.load_results(folder / str(large))
        loading = time.perf_counter() - start

    runs = results.runs
    repeated = results.metrics.duplicated(["run_id", "round", "client", "split", "metric"]).sum()
    done = sum(runs["status"] == "done")
    print(f"rows: {len(runs)}, {runs['run_id'].nunique()} distinct, {done} done")
    print(f"metric rows that are there twice: {repeated}")
    for what, (few, many) in (("seconds per trial", pace), ("driver's peak MB", memory)):
        print(f"{what}: {few:.3f} at {small}, {many:.3f} at {large}, ratio {many / few:.2f}")
    print(f"load_results: {loading:.2f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
