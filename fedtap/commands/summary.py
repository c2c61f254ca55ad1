"""The tables with which a run and a sweep close."""

import json
from typing import Any

import pandas as pd
from rich import box
from rich.table import Column, Table

from fedtap.results.load import Results
from fedtap.sweeps.search import Search

BEST_SHOWN = 10


def table(*headings: str, numbers: tuple[str, ...] = ()) -> Table:
    columns = [Column(heading, overflow="fold") for heading in headings]
    columns += [Column(heading, justify="right") for heading in numbers]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def run_table(results: Results) -> Table:
    """Final scores by task and state, each the mean over the task's clients."""
    run, metrics = results.runs.iloc[0], results.metrics
    thresholds = json.loads(run["config"])["eval"]["thresholds"]
    scores = table("task", "state", "on test", numbers=("score", "hold-out", "forgetting"))
    for task, rows in metrics.groupby("task"):
        final = rows[rows["final"]].groupby(["split", "metric"], sort=False)["value"].mean()
        measured = [f"{name} {value:.2f}" for name, value in final["test"].drop("score").items()]
        scores.add_row(
            str(task),
            ", ".join(rows["state"].unique()),
            ", ".join(measured)
            + f" ({thresholds} thresholds)" * ("odsF" in final["test"] and thresholds != 99),
            _figure(final["test", "score"]),
            _figure(final.get(("holdout", "score"))),
            _figure(rows.loc[rows["metric"] == "forgetting", "value"].mean()),
        )
    scores.add_section()
    averages = (_figure(run[column]) for column in ("score", "holdout_score", "forgetting"))
    scores.add_row("average", "", "", *averages, style="bold")
    return scores


def sweep_table(search: Search) -> Table:
    """The best points, each the mean over the seeds."""
    keys = list(search.space.axes)
    points = table(*keys, numbers=("hold-out", "score"))
    for candidate in search.ranking()[:BEST_SHOWN]:
        values = [short(candidate.point.get(key, "·")) for key in keys]
        scores = (_figure(search.value(candidate, column)) for column in ("holdout_score", "score"))
        points.add_row(*values, *scores)
    return points


def describe(point: dict[str, Any]) -> str:
    return " ".join(f"{key}={short(value)}" for key, value in point.items()) or "the base scenario"


def short(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _figure(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.2f}"
