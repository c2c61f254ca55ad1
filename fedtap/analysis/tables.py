"""The paper's tables in long form: a row per cell, with `mean`, `low`, `high` and `seeds`."""

import json
from itertools import combinations

import numpy as np
import pandas as pd

from fedtap.analysis.choice import leaders, references
from fedtap.analysis.intervals import holm, over_seeds, p_values
from fedtap.analysis.once import once
from fedtap.analysis.variants import finished, is_staged
from fedtap.provenance import short_name
from fedtap.results.load import Results, worst_tenth

AVERAGE = "Avg."
CONSTANT = "constant predictor"
ERRORS = ["mErr", "RMSE"]
"""The metrics for which lower is better."""
ABSENCE = ["leave_score", "rejoin_score", "forgetting"]
"""What is measured around an absence, which is not among a task's own metrics."""
CONTROLS = ["fedavg-encoder", "local"]


def by_task(results: Results, baseline: str | None = None) -> pd.DataFrame:
    """Each task's test metrics, Avg., and Δm against `baseline`, which defaults to `local`."""
    runs = finished(results)
    rows = _task_means(_final(results))
    parts = [_task_columns(results, rows), _column(runs, AVERAGE, runs["score"])]
    if baseline := baseline or _first_present(runs, ["local"]):
        parts.append(_delta_m(_paired(results, baseline), rows))
    return summary(runs, parts)


def constant(results: Results) -> pd.DataFrame:
    """The columns of `by_task` for a predictor that looks at no image, in each condition."""
    runs, metrics = finished(results), results.metrics
    metrics = metrics[(metrics["split"] == "constant") & metrics["run_id"].isin(runs["run_id"])]
    runs = runs[runs["run_id"].isin(metrics["run_id"])].drop_duplicates(["condition", "seed"])
    where = (", " + runs["condition"]) if runs["condition"].nunique() > 1 else ""
    runs = runs.assign(variant=CONSTANT + where)
    return summary(runs, [_task_columns(results, _task_means(metrics))])


def by_state(results: Results, baseline: str | None = None) -> pd.DataFrame:
    """The mean test score of the tasks in each state, Avg., and its paired gain over `baseline`.

    The default baseline is `fedavg-encoder`, or else `local`.
    """
    runs, rows = finished(results), _final(results)
    tasks = rows[rows["metric"] == "score"].groupby(["state", "run_id", "task"])["value"].mean()
    states = tasks.groupby(["state", "run_id"]).mean().reset_index()
    parts = [states.assign(column=states["state"].str.capitalize())]
    parts.append(_column(runs, AVERAGE, runs["score"]))
    if baseline := baseline or _first_present(runs, CONTROLS):
        pairs = _paired(results, baseline)
        gains = pairs["score"] - pairs["score_b"]
        parts.append(_column(pairs, f"Gain over {short_name(baseline)}", gains))
    return summary(runs, parts)


def by_condition(results: Results) -> pd.DataFrame:
    """Avg. of each method's leader in each condition, such as a scenario or a client count."""
    runs = finished(results)
    runs = runs[runs["variant"].isin(leaders(results)["variant"])]
    return over_seeds(runs.assign(column=runs["method"]), ["condition", "column"], "score")


def spread(results: Results) -> pd.DataFrame:
    """How each task's final test scores vary over its clients, where it has several."""
    rows = _final(results).query("metric == 'score'")
    clients = rows.groupby(["task", "run_id"])["value"]
    figures = {
        "mean": clients.mean(),
        "s.d.": clients.std(ddof=0),
        "worst tenth": clients.agg(worst_tenth),
    }
    table = pd.DataFrame(figures)[clients.size() > 1].reset_index()
    table = table.melt(["task", "run_id"]).sort_values("task", kind="stable")
    return summary(
        finished(results), [table.assign(column=table["task"] + " " + table["variable"])]
    )


def differences(results: Results) -> pd.DataFrame:
    """Avg. of each leader minus that of each other in its condition, on the seeds that both ran."""
    names = ["variant", "against"]
    rivals = leaders(results).groupby("condition", sort=False)["variant"]
    pairs = pd.DataFrame([p for _, group in rivals for p in combinations(group, 2)], columns=names)
    rows = _on_shared_seeds(finished(results), pairs)
    table = over_seeds(rows.assign(value=rows["score"] - rows["score_b"]), names)
    return table.assign(p=p_values, p_holm=lambda table: holm(table["p"]))


def cost(results: Results) -> pd.DataFrame:
    """Means per round, without evaluation and checkpoints. FLOPs need every round measured."""
    runs = finished(results)
    rounds = results.rounds[["flops", "bytes_up", "bytes_down"]].astype(float)
    phases = [f"seconds_{phase}" for phase in ("download", "train", "aggregate")]
    rounds["seconds"] = results.rounds[phases].sum(axis=1, min_count=1)
    groups = rounds.groupby(results.rounds["run_id"])
    means = groups.mean().where(groups.count().eq(groups.size(), axis=0))
    means = means.reindex(runs["run_id"]).set_axis(runs.index)
    columns = {
        "GFLOPs per round": means["flops"] / 1e9,
        "Seconds per round": means["seconds"],
        "MB up per round": means["bytes_up"] / 1e6,
        "MB down per round": means["bytes_down"] / 1e6,
        "GFLOPs per score": means["flops"] / 1e9 / runs["score"].where(runs["score"] > 0),
    }
    return summary(runs, [_column(runs, name, values) for name, values in columns.items()])


def forgetting(results: Results) -> pd.DataFrame:
    """The score that a task lost while it was away."""
    runs, metrics = finished(results), results.metrics
    rows = metrics[(metrics["metric"] == "forgetting") & (metrics["split"] == "test")]
    rows = rows.groupby(["task", "run_id"], as_index=False)["value"].mean()
    rows = rows[rows["run_id"].isin(runs["run_id"])]
    rows = rows.assign(column=rows["task"] + _state_notes(results, rows["task"]))
    return summary(runs, [rows, _column(runs, AVERAGE, runs["forgetting"])])


def edge_thresholds(runs: pd.DataFrame) -> pd.Series:
    """By `run_id`, the number of thresholds behind an odsF."""
    counts = [json.loads(config)["eval"]["thresholds"] for config in runs["config"]]
    return pd.Series(counts, runs["run_id"], dtype=int)


@once
def _final(results: Results) -> pd.DataFrame:
    runs, rows = finished(results), results.metrics[results.metrics["final"]]
    dense = runs.loc[~is_staged(runs), "run_id"]
    is_wanted = (rows["split"] == "test") & ~rows["metric"].isin(ABSENCE)
    return rows[is_wanted & rows["run_id"].isin(dense)]


def _task_means(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.groupby(["run_id", "task", "metric"], as_index=False)["value"].mean()


def _task_columns(results: Results, rows: pd.DataFrame) -> pd.DataFrame:
    is_alone = rows.groupby(["run_id", "task"])["metric"].transform("size") == 1
    shown = rows[(rows["metric"] != "score") | is_alone]
    thresholds = shown["run_id"].map(edge_thresholds(finished(results)))
    is_coarse = (shown["metric"] == "odsF") & (thresholds != 99)
    column = (
        shown["task"]
        + " "
        + shown["metric"]
        + np.where(shown["metric"].isin(ERRORS), " ↓", "")
        + (", " + thresholds.astype(str) + " thresholds").where(is_coarse, "")
        + _state_notes(results, shown["task"])
    )
    return shown.assign(column=column)


def _state_notes(results: Results, tasks: pd.Series) -> pd.Series:
    """Each task's state in brackets, if it has only one."""
    states = _final(results).groupby("task")["state"]
    notes = (" (" + states.first() + ")")[states.nunique() == 1]
    return tasks.map(lambda task: notes.get(task, "")).astype(str)


def _first_present(runs: pd.DataFrame, methods: list[str]) -> str | None:
    return next((method for method in methods if (runs["method"] == method).any()), None)


def _paired(results: Results, baseline: str) -> pd.DataFrame:
    pairs = references(results, baseline).rename("against").reset_index()
    return _on_shared_seeds(finished(results), pairs[pairs["variant"] != pairs["against"]])


def _on_shared_seeds(runs: pd.DataFrame, pairs: pd.DataFrame) -> pd.DataFrame:
    """A row per pair and seed, with the run that it is set `against` in columns that end in _b."""
    runs = runs[["variant", "seed", "run_id", "score"]]
    others = runs.rename(columns={"variant": "against"})
    return pairs.merge(runs).merge(others, on=["against", "seed"], suffixes=("", "_b"))


def _delta_m(pairs: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """The mean relative gain over tasks, each by its error if it has one, or else by its score."""
    rows = rows[rows["metric"].isin([*ERRORS, "score"])]
    rows = rows.sort_values("metric").drop_duplicates(["run_id", "task"])
    theirs = rows.rename(columns={"run_id": "run_id_b", "value": "base"})
    both = pairs[["run_id", "run_id_b"]].merge(rows).merge(theirs, how="left")
    sign = np.where(both["metric"].isin(ERRORS), -100, 100)
    gains = sign * (both["value"] - both["base"]) / both["base"].abs().replace(0, np.nan)
    is_defined = gains.notna().groupby(both["run_id"]).all()
    means = gains.groupby(both["run_id"]).mean()[is_defined]
    return means.rename("value").reset_index().assign(column="Δm (%)")


def _column(runs: pd.DataFrame, name: str, values: pd.Series) -> pd.DataFrame:
    return runs[["run_id"]].assign(column=name, value=values)


def summary(runs: pd.DataFrame, parts: list[pd.DataFrame]) -> pd.DataFrame:
    """Rows of `run_id`, `column` and `value`, averaged over each variant's seeds."""
    rows = pd.concat([part[["run_id", "column", "value"]] for part in parts])
    rows["position"] = pd.factorize(rows["column"])[0]
    rows = runs[["run_id", "variant"]].reset_index().merge(rows).sort_values(["position", "index"])
    return over_seeds(rows.astype({"value": float}), ["variant", "column"])
