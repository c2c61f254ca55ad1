import pandas as pd
import pytest
from scipy import stats

from fedtap import InputError, analysis
from fedtap.analysis.intervals import holm

LOCAL = {"method.name": "local"}


def final(task, state="active", client=0, **metrics):
    row = {"task": task, "state": state, "client": client, "split": "test", "final": True}
    return [row | {"metric": name, "value": value} for name, value in metrics.items()]


def seeds(settings, scores, **columns):
    return [{"set": settings, "seed": seed, "score": x, **columns} for seed, x in scores.items()]


def means(table, variant):
    return table[table["variant"] == variant].set_index("column")["mean"].to_dict()


def test_the_interval_is_students(made_up):
    scores = [60.0, 61.0, 65.0]
    row = analysis.by_task(made_up(*seeds({}, dict(enumerate(scores))))).iloc[0]
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert (row["mean"], row["seeds"], row["low"], row["high"]) == pytest.approx((62, 3, *expected))


def test_one_seed_says_that_it_has_no_interval(made_up):
    table = analysis.by_task(made_up({"score": 60.0}))
    assert table["low"].isna().all()
    assert analysis.layout(table).values.tolist() == [["fedtap", "1, no interval", "60.00"]]


def test_delta_m_counts_each_task_once_and_errors_downwards(made_up):
    def run(settings, miou, error, rmse):
        rows = final("semseg", mIoU=miou, score=miou)
        rows += final("normals", "new", mErr=error, score=100 - error)
        rows += final("depth", "left", RMSE=rmse, delta1=70, score=70)
        return {"set": settings, "metrics": rows}

    table = analysis.by_task(made_up(run(LOCAL, 40, 20, 1.0), run({}, 50, 18, 1.05)))
    assert means(table, "fedtap") == pytest.approx(
        {
            "depth RMSE ↓ (left)": 1.05,
            "depth delta1 (left)": 70,
            "normals mErr ↓ (new)": 18,
            "semseg mIoU (active)": 50,
            "Avg.": 50,
            "Δm (%)": (25 + 10 - 5) / 3,
        }
    )


def test_delta_m_is_undefined_against_a_zero(made_up):
    rows = [final("a", score=0) + final("b", score=5), final("a", score=1) + final("b", score=6)]
    table = analysis.by_task(made_up({"set": LOCAL, "metrics": rows[0]}, {"metrics": rows[1]}))
    assert list(means(table, "fedtap")) == ["a score (active)", "b score (active)", "Avg."]


def test_a_coarse_odsf_is_labelled_and_kept_apart(made_up):
    edge = {"metrics": final("edge", odsF=60, score=60)}
    table = analysis.by_task(made_up(edge, edge | {"set": {"eval.thresholds": 19}}))
    assert set(table["column"]) > {"edge odsF (active)", "edge odsF, 19 thresholds (active)"}


def test_a_state_averages_clients_and_then_tasks(made_up):
    rows = final("edge", "inactive", 0, score=10) + final("edge", "inactive", 1, score=20)
    rows += final("semseg", "inactive", 2, score=45) + final("sal", score=80)
    control = {"set": {"method.name": "fedavg-encoder"}, "score": 48.0}
    assert means(analysis.by_state(made_up({"metrics": rows}, control)), "fedtap") == {
        "Active": 80,
        "Inactive": 30,
        "Avg.": 50,
        "Gain over fedavg-encoder": 2,
    }


def test_differences_pair_the_shared_seeds(made_up):
    results = made_up(
        *seeds({}, {0: 61.0, 1: 72.0, 2: 51.5, 7: 99.0}, holdout_score=2.0),
        *seeds(LOCAL, {2: 50.0, 0: 60.0, 1: 70.0, 9: 0.0}, holdout_score=1.0),
    )
    (row,) = analysis.differences(results).itertuples()
    expected = stats.ttest_rel([61, 72, 51.5], [60, 70, 50])
    assert (row.variant, row.against, row.seeds) == ("fedtap", "local", 3)
    assert (row.low, row.high) == pytest.approx(expected.confidence_interval())
    assert row.p == pytest.approx(expected.pvalue)


def test_holm():
    adjusted = holm(pd.Series([0.04, 0.01, None, 0.03]))
    assert list(adjusted) == pytest.approx([0.06, 0.03, float("nan"), 0.06], nan_ok=True)


def test_choices_follow_the_hold_out_and_ignore_a_lucky_seed(made_up):
    results = made_up(
        *seeds({"method.M": 1}, {0: 90.0, 1: 90.0}, holdout_score=1.0),
        *seeds({"method.M": 2}, {0: 10.0, 1: 10.0}, holdout_score=2.0),
        *seeds({"method.M": 3}, {0: 95.0}, holdout_score=3.0),
    )
    assert list(analysis.ranking(results)["variant"]) == [f"fedtap M={m}" for m in (2, 1, 3)]
    assert list(analysis.by_condition(results)["mean"]) == [10]


def test_a_variant_gains_nothing_by_lacking_the_bad_seed(made_up):
    scores = {(1, 0): 70.0, (1, 1): 60.0, (2, 0): 69.0, (3, 0): 68.0}
    runs = [{"set": {"method.M": m}, "seed": s, "holdout_score": x} for (m, s), x in scores.items()]
    order = analysis.ranking(made_up(*runs))
    assert list(order["holdout_mean"]) == [65, 69, 68]
    assert list(order["adjusted"]) == pytest.approx([65, 64, 63])


@pytest.mark.parametrize("status", ["failed", "stopped"])
def test_a_variant_whose_other_seed_did_not_finish_goes_last(made_up, status):
    results = made_up(
        {"set": {"method.M": 5}, "holdout_score": 50},
        {"set": {"method.M": 7}, "holdout_score": 80},
        {"set": {"method.M": 7}, "seed": 1, "status": status},
    )
    order = analysis.ranking(results)
    assert order[["holdout_mean", "sound"]].values.tolist() == [[50, True], [80, False]]


def test_the_scores_around_an_absence_are_no_task_metrics(made_up):
    rows = final("own", score=60, leave_score=58, rejoin_score=55, forgetting=3)
    table = analysis.by_task(made_up({"metrics": rows}))
    assert means(table, "fedtap") == {"own score (active)": 60, "Avg.": 50}


def test_the_best_method_leads_even_with_fewer_seeds(made_up):
    local = {"set": {"method.name": "local"}, "holdout_score": 50}
    results = made_up({"holdout_score": 60}, local, local | {"seed": 1})
    assert analysis.leaders(results)["method"].tolist() == ["fedtap", "local"]


def test_methods_meet_only_in_the_same_condition(made_up):
    scores = {("fedtap", 2): 60.0, ("fedtap", 5): 50.0, ("local", 2): 58.0, ("local", 5): 41.0}
    results = made_up(
        *(
            {"set": {"method.name": m, "clients_per_task": n}, "score": x}
            for (m, n), x in scores.items()
        )
    )
    gains = analysis.by_state(results).query("column == 'Gain over local'")
    assert list(gains["mean"]) == list(analysis.differences(results)["mean"]) == [2, 9]
    table = analysis.layout(analysis.by_condition(results))
    assert table[["Condition", "local"]].values.tolist() == [
        ["clients_per_task=2", "58.00"],
        ["clients_per_task=5", "41.00"],
    ]


def test_an_unknown_baseline_is_refused(made_up):
    with pytest.raises(InputError, match="Did you mean fedtap"):
        analysis.by_task(made_up({}), baseline="fedtab")


def test_cost_leaves_out_flops_that_were_not_all_measured(made_up):
    def rounds(*flops):
        return [
            {
                "flops": f,
                "seconds": 9.0,
                "seconds_train": 1.5,
                "seconds_aggregate": 0.5,
                "bytes_up": 10**6,
                "bytes_down": 0,
            }
            for f in flops
        ]

    table = analysis.cost(
        made_up({"rounds": rounds(1e11, 3e11)}, {"set": LOCAL, "rounds": rounds(1e11, None)})
    )
    timed = {"Seconds per round": 2, "MB up per round": 1, "MB down per round": 0}
    assert means(table, "local") == timed
    assert means(table, "fedtap") == timed | {"GFLOPs per round": 200, "GFLOPs per score": 4}


def test_real_tasks_average_to_the_recorded_figures(study):
    runs = study.runs[study.runs["method"] == "local"]
    states = means(analysis.by_state(study), "local")
    assert states.pop("Avg.") == pytest.approx(runs["score"].mean())
    assert sum(states.values()) / 4 == pytest.approx(runs["score"].mean())
    lost = means(analysis.forgetting(study), "fedavg")
    tasks = lost["semseg (inactive)"], lost["depth (left)"]
    assert lost["Avg."] == pytest.approx(sum(tasks) / 2)
