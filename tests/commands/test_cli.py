import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from fedtap import load_results


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("M=5", "M=5: unknown key. Did you mean method.M?"),
        ("server.optimiser=adam", "unknown key. Did you mean optimizer?"),
        ("method.tauk=0.5", "method.tauk=0.5: unknown key. Did you mean tau_k?"),
        ("method.name=fedprox method.muu=1", "method.muu=1: unknown key. Did you mean mu?"),
        ("cifar100 data.root=. method.name=fedl2p method.top_k=99", "it exceeds method.prompts=10"),
    ],
)
def test_a_wrong_key_exits_2_with_one_line_before_ray_loads(arguments, expected):
    line = [sys.executable, "-X", "importtime", "-m", "fedtap", "run", *arguments.split()]
    done = subprocess.run(line, capture_output=True, text=True)
    (message,) = (line for line in done.stderr.splitlines() if not line.startswith("import time"))
    assert done.returncode == 2 and expected in message
    heavy = set(re.findall(r"\| +(torch|timm|ray|pandas)$", done.stderr, re.MULTILINE))
    assert heavy == ({"torch"} if "method." in arguments else set())


def test_a_run_prints_plain_lines_and_scores_by_task_and_state(fedtap, tiny, tmp_path):
    status, output = fedtap("run", tiny, "execution.mode=inline", "name=[red]a:b/c")
    assert status == 0 and "[red]a:b/c: fedtap" in output and "Round 5/5" in output
    assert "\x1b" not in output and (tmp_path / "results/[red]a_b_c/runs").is_dir()
    assert re.search(r"depth +left +RMSE [\d.]+, delta1 [\d.]+ .*\n(.*\n)+average +[\d.]+", output)


def test_a_terminal_gets_a_live_display(fedtap, tiny, monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    status, output = fedtap("run", tiny, "execution.mode=inline")
    assert status == 0 and "━" in output and "\x1b[2K" in output


def test_a_failed_run_exits_1(fedtap, tiny):
    status, output = fedtap("run", tiny, "execution.mode=inline", "train.lr=1e30")
    assert status == 1 and "Error: client 0 (depth) failed in round 1" in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "quik"], "Did you mean quick?"),
        (["run", "sensitivity"], "Use `fedtap sweep sensitivity`"),
        (["run", "--address", "127.0.0.1:9"], "no Ray cluster answers there"),
        (["run", f"execution.threads={os.cpu_count() + 1}"], "but 0 fit on what there is"),
        (["run", "nyud-small", "data.root=nowhere"], "nowhere"),
        (["plan", "train.samples_per_round=2"], "it would take no step"),
        (["status"], "name the cluster with --address"),
    ],
)
def test_bad_input_exits_2(arguments, message, fedtap):
    status, output = fedtap(*arguments)
    assert status == 2 and message in output


def test_list_names_what_is_bundled(fedtap):
    status, output = fedtap("list")
    assert status == 0 and {"pascal-main", "tau_k", "fedavg,", "nyud,"} <= set(output.split())


def test_plan_draws_the_timeline_and_counts_samples_and_trials(fedtap, tmp_path):
    status, output = fedtap("plan", "baselines", "space.method.M=[5,10]")
    assert status == 0 and "█" * 15 + "·" * 20 + "█" * 15 + "   1–15, 36–50" in output
    assert "each with 90 images, and 32 samples a round in 8 steps" in output
    assert "Trials: 15, from 5 points" in output and "0.46M weights" in output
    assert not list(tmp_path.iterdir())


def test_plan_needs_no_data(fedtap):
    status, output = fedtap("plan", "nyud-main", "model.encoder=small", "data.size=[32,32]")
    assert status == 0 and "Pass data.root=" in output and "Memory per run" in output


def test_a_sheet_gains_predictions_once_the_run_is_done(fedtap, tiny, tmp_path):
    def height():
        status, output = fedtap("sheet", tiny, "--images", "2")
        picture = np.asarray(Image.open(tmp_path / "results/tiny/sheet.png"))
        assert status == 0 and picture.std() > 10
        return len(picture), "No predictions" in output

    labels_only, warned = height()
    fedtap("run", tiny, "execution.mode=inline")
    with_predictions, still_warned = height()
    assert (
        warned and not still_warned and with_predictions / labels_only == pytest.approx(9 / 5, 0.05)
    )


def test_a_class_incremental_run_leads_with_its_score_on_all_stages_so_far(fedtap, staged):
    status, output = fedtap("run", staged, "execution.mode=inline", "method.name=fedavg")
    run = load_results("results/staged").runs.iloc[0]
    assert status == 0 and re.search(r"stage +all stages so far +on hold-out", output)
    assert re.search(
        rf"average +{run['score']:.2f} / [\d.]+ +{run['holdout_score']:.2f} / ", output
    )


def test_the_table_of_stages_shows_forgetting_if_a_client_was_away(fedtap, staged, tmp_path):
    away = "tasks.class.clients.0.presence=[[1,1]]"
    output = fedtap("run", staged, "execution.mode=inline", "method.name=fedavg", away)[1]
    run = load_results(tmp_path / "results/staged").runs.iloc[0]
    average = next(line.split() for line in output.splitlines() if line.startswith("average"))
    assert "forgetting" in output
    assert (average[1], average[-1]) == (f"{run.score:.2f}", f"{run.forgetting:.2f}")
