"""The tables with which a run and a sweep close."""

import json
from typing import Any

import pandas as pd
from rich import box
from rich.table import Column, Table

from fedtap.provenance import short_name
from fedtap.results.load import Results, worst_tenth
from fedtap.sweeps.search import Search

BEST_SHOWN = 10
STAGE_COLUMNS = {
    "all stages so far": ("test", "seen_accuracy"),
    "on hold-out": ("holdout", "seen_accuracy"),
    "current stage": ("test", "accuracy"),
    "temporal retention": ("test", "temporal_retention"),
    "spatial retention": ("test", "spatial_retention"),
}


def table(*headings: str, numbers: tuple[str, ...] = ()) -> Table:
    columns = [Column(heading, overflow="fold") for heading in headings]
    columns += [Column(heading, justify="right") for heading in numbers]
    return Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)


def run_table(results: Results) -> Table:
    """Final scores by task and state, each the mean over the task's clients."""
    run, metrics = results.runs.iloc[0], results.metrics
    config = json.loads(run["config"])
    if "stages" in config:
        return _stage_table(results, config["rounds"] // config["stages"]["count"])
    thresholds = config["eval"]["thresholds"]
    scores = table("task", "state", "on test", numbers=("score", "hold-out", "forgetting"))
    for task, rows in metrics.groupby("task"):
        final = rows[rows["final"]].groupby(["split", "metric"], sort=False)["value"].mean()
        scores.add_row(
            str(task),
            ", ".join(rows["state"].unique()),
            _measured(final["test"])
            + f" ({thresholds} thresholds)" * ("odsF" in final["test"] and thresholds != 99),
            _figure(final["test", "score"]),
            _figure(final.get(("holdout", "score"))),
            _figure(rows.loc[rows["metric"] == "forgetting", "value"].mean()),
        )
        constant = rows[rows["split"] == "constant"].groupby("metric", sort=False)["value"].mean()
        if len(constant):
            cells = "constant", _measured(constant), _figure(constant["score"])
            scores.add_row("", *cells, style="dim")
        clients = rows.query("final and split == 'test' and metric == 'score'")["value"]
        if len(clients) > 2 and clients.nunique() > 1:
            spread = f"s.d. {clients.std(ddof=0):.2f}, worst tenth {worst_tenth(clients):.2f}"
            scores.add_row("", "", f"{len(clients)} clients: {spread}", style="dim")
    scores.add_section()
    averages = (_figure(run[column]) for column in ("score", "holdout_score", "forgetting"))
    scores.add_row("average", "", "", *averages, style="bold")
    return scores


def _measured(metrics: pd.Series) -> str:
    return ", ".join(f"{name} {value:.2f}" for name, value in metrics.drop("score").items())


def _stage_table(results: Results, rounds_per_stage: int) -> Table:
    """Means over the clients. Each cell is without the stage's identity, and then with it."""
    rows = results.metrics.query("final or metric == 'forgetting'")
    stages = (rows["round"] - 1) // rounds_per_stage + 1
    means = rows.pivot_table("value", stages, ["split", "metric"]).rename(str)
    means.loc["average"] = means.mean()
    forgetting = ["forgetting"] if ("test", "forgetting") in means else []
    if forgetting:
        means.loc["average", ("test", "forgetting")] = results.runs.iloc[0]["forgetting"]
    scores = table("stage", numbers=(*STAGE_COLUMNS, *forgetting))
    scores.caption = "Without / with the stage's identity"
    for stage, row in means.iterrows():
        cells = [
            " / ".join(_figure(row.get((split, metric + view))) or "–" for view in ("", "_aware"))
            for split, metric in STAGE_COLUMNS.values()
        ]
        cells += [_figure(row["test", metric]) for metric in forgetting]
        scores.add_row(str(stage), *cells, style="bold" if stage == "average" else None)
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
    if isinstance(value, dict):
        return f"{{{', '.join(f'{key}: {short(member)}' for key, member in value.items())}}}"
    return f"{value:.3g}" if isinstance(value, float) else short_name(str(value))


def _figure(value: Any) -> str:
    return "" if pd.isna(value) else f"{value:.2f}"
