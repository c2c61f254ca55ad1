"""The best constant prediction: as a head's start, and as the score to beat."""

import math

import numpy as np
import pytest
import torch

from fedtap import analysis
from fedtap.commands.painting import strips
from fedtap.commands.summary import run_table
from fedtap.config.layers import load_scenario
from fedtap.federation.planner import Planner
from fedtap.tasks import TASKS
from fedtap.tasks.label import IGNORE, Label


@pytest.mark.parametrize(
    ("kind", "labels", "expected"),
    [
        ("semseg", [0, 0, 0, 2, 2], [math.log(4 / 8), math.log(1 / 8), math.log(3 / 8)]),
        ("depth", [1.0, 9.0, 2.0], [2]),
        ("normals", [[1.0, 0, 0], [0, 0, 1.0]], [0.5**0.5, 0, 0.5**0.5]),
        ("sal", [0, 0, 0, 1], [0, 0]),
        ("edge", [0] * 37 + [1], [0]),  # 2 × 0.95 against 38 × 0.05
    ],
)
def test_priors(kind, labels, expected):
    task = TASKS[kind](Label(kind, ("a", "b", "c") if kind == "semseg" else ()))
    assert task.prior(torch.tensor(labels)).tolist() == pytest.approx(expected, abs=1e-6)


def test_a_head_starts_at_the_prior_of_the_training_images_alone(tiny):
    problem = Planner().problem(load_scenario(tiny, ["model.head_start=prior"]))
    depths = np.concatenate([problem.dataset.train.get("depth", i) for i in problem.training])
    median = np.quantile(depths[depths > 0], 0.5, method="lower")
    assert problem.network("depth").head.bias.tolist() == [median]
    paper = Planner().problem(load_scenario(tiny)).network("depth")
    assert abs(paper.head.bias.item()) < 1 < median


def test_the_constants_score_is_stored_and_shown(run_tiny, tiny):
    results, problem = run_tiny(), Planner().problem(load_scenario(tiny))
    test, prior = problem.dataset.test, float(problem.prior("depth"))
    depths, classes = (np.stack([test.get(f, i) for i in range(12)]) for f in ("depth", "semseg"))
    rmse = np.sqrt(np.mean((depths[depths > 0] - prior) ** 2))
    known = classes[classes != IGNORE]
    miou = 100 * np.mean(known == int(problem.prior("semseg").argmax())) / len(np.unique(known))
    rows = results.metrics.query("split == 'constant'").set_index(["task", "metric"]).value
    assert [rows["depth", "RMSE"], rows["semseg", "mIoU"]] == pytest.approx([rmse, miou], rel=1e-5)
    assert f"mIoU {miou:.2f}" in run_table(results).columns[2].cells
    shown = analysis.constant(results)
    assert set(shown.column) == set(analysis.by_task(results).column) - {"Avg."}
    assert shown.set_index("column")["mean"]["depth RMSE ↓ (left)"] == pytest.approx(rmse)
    assert "constant predictor" in analysis.report_files(results)["tables/tasks.md"].decode()


def test_a_classifiers_constant_is_the_commonest_class(run_tiny, classes):
    rows = run_tiny(scenario=classes).metrics.query("split == 'constant' and metric == 'score'")
    assert set(rows.value) == {100 / 8}


def test_a_sheet_has_one_depth_scale_and_names_the_classes_that_it_shows():
    near, far = np.full((2, 2), 2.0), np.full((2, 2), 8.0)
    truth, guess = strips({"truth": [near, far], "guess": [far, near]}, Label("depth"))
    assert truth.farthest == guess.farthest == 8 and (truth.pictures[0] == guess.pictures[1]).all()
    (row,) = strips(
        {"truth": [np.array([[2, IGNORE]], np.uint8)]}, Label("semseg", ("a", "b", "c"))
    )
    assert row.classes == {2: "c", IGNORE: "unlabelled"}
