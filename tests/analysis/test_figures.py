from itertools import product

import numpy as np
import pytest

from fedtap import InputError
from fedtap.analysis import figures


@pytest.fixture(scope="module")
def one(study):
    return study.select([study.runs.query("method == 'fedtap'")["run_id"].iloc[0]])


@pytest.fixture(scope="module")
def grid(made_up):
    return made_up(
        *(
            {"set": {"method.a": a, "method.b": b}, "seed": seed, "holdout_score": a + b + seed}
            for a, b, seed in product((10, 2), (300, 100), (0, 1))
        )
    )


def panel(figure, title):
    return next(axes for axes in figure.axes if axes.get_title("left").startswith(title))


def test_curves_shade_an_absence_and_never_cross_it(one):
    axes = panel(figures.curves(one), "semseg (inactive)")
    assert [(span.get_x(), span.get_width()) for span in axes.patches] == [(2.5, 2)]
    scores = one.metrics.query("task == 'semseg' and split == 'test' and metric == 'score'")
    curve, final = (line.get_xydata().tolist() for line in axes.lines[:2])
    assert curve + final == scores[["round", "value"]].values.tolist()


def test_the_pool_is_drawn_after_pruning(one):
    sizes = one.prototypes.query("not pruned").groupby("round").size()
    assert list(panel(figures.curves(one), "prototype").lines[0].get_ydata()) == list(sizes)


def test_selection_marks_what_the_client_selected(one):
    cells = figures.selection(one, clients=[2]).axes[0].collections[0].get_array().filled(0)
    rows = one.prototypes[[2 in clients for clients in one.prototypes["clients"]]]
    chosen = sorted(zip(rows["prototype"], rows["round"] - 1, strict=True))
    assert chosen
    assert list(map(tuple, np.argwhere(cells))) == chosen


def test_the_embedding_has_every_client_twice_and_the_last_pool(one):
    first, last = (
        [len(points.get_offsets()) for points in axes.collections]
        for axes in figures.embedding(one).axes
    )
    assert first == [1] * 4
    assert last == [*first, len(one.prototypes.query("round == 5 and not pruned"))]


def test_the_heat_map_orders_values_as_numbers(grid):
    image = figures.heat_map(grid, "method.a", "method.b").axes[0].images[0]
    assert image.get_array().tolist() == [[102.5, 110.5], [302.5, 310.5]]


def test_a_stray_run_or_a_missing_seed_does_not_shift_a_cell_of_the_heat_map(made_up):
    runs = [
        {"set": {"method.a": a, "method.b": b, "rounds": 5}, "seed": s, "holdout_score": a + b + s}
        for a, b, s in product((1, 2), (10, 20), (0, 4))
    ]
    longer = {"set": runs[0]["set"] | {"rounds": 50}, "holdout_score": 90}
    figure = figures.heat_map(made_up(*runs[:-1], longer), "method.a", "method.b")
    assert figure.axes[0].images[0].get_array().round(6).tolist() == [[13, 14], [23, 24]]


def test_curves_mark_both_scores_behind_forgetting(made_up):
    row = {"task": "sal", "state": "inactive", "split": "test", "final": False}
    marks = [("score", 1, 50), ("leave_score", 1, 47), ("rejoin_score", 3, 45)]
    rows = [row | {"metric": name, "round": round, "value": x} for name, round, x in marks]
    lines = figures.curves(made_up({"metrics": rows})).axes[0].lines
    drawn = {line.get_marker(): line.get_xydata().tolist() for line in lines}
    assert (drawn["+"], drawn["x"]) == ([[1, 47]], [[3, 45]])


def test_the_response_has_the_means_in_a_band_of_seed_noise(grid):
    axes = figures.response(grid).axes[0]
    assert list(axes.lines[0].get_ydata()) == [202.5, 210.5]
    assert axes.patches[0].get_height() == pytest.approx(2 * np.std([0, 1], ddof=1))


def test_history_keeps_the_best_so_far(grid):
    points, best = (list(line.get_ydata()) for line in figures.history(grid).axes[0].lines)
    assert points == pytest.approx([310.5, 110.5, 302.5, 102.5])
    assert best == pytest.approx([310.5] * 4)


def test_a_figure_without_data_says_what_is_missing(made_up, grid):
    results = made_up({})
    for draw in (figures.response, figures.importance, figures.history):
        with pytest.raises(InputError, match="hold-out"):
            draw(results)
    with pytest.raises(InputError, match="no prototypes"):
        figures.embedding(results)
    with pytest.raises(InputError, match=r"Did you mean method\.a"):
        figures.heat_map(grid, "method.aa", "method.b")
