"""The tables of class-incremental runs, in the long form of `tables`."""

import json

import pandas as pd

from fedtap.analysis.tables import AVERAGE, summary
from fedtap.analysis.variants import finished, is_format_1, is_staged
from fedtap.results.load import Results

AWARE = "_aware"
"""Ends the name of a metric that is measured with the stage's identity."""
HEADINGS = {
    "accuracy": "Accuracy",
    "seen_accuracy": "All stages so far",
    "temporal_retention": "Temporal retention",
    "spatial_retention": "Spatial retention",
}


def score_metric(results: Results) -> str:
    """The metric that a run's `score` averages."""
    return "accuracy" if is_format_1(results) else "seen_accuracy"


def scope(results: Results) -> str:
    """What the score is the accuracy on."""
    return "the current stage" if is_format_1(results) else "all stages so far"


def columns(results: Results) -> dict[str, str]:
    """Each metric's heading, the score's first."""
    return {
        metric + view: HEADINGS[metric] + note
        for metric in (score_metric(results), *HEADINGS)
        for view, note in (("", ""), (AWARE, ", stage known"))
    }


def rounds_per_stage(config: dict) -> int:
    return config["rounds"] // config["stages"]["count"]


def stage_means(results: Results) -> pd.DataFrame:
    """A row per `run_id`, `stage` (from 1) and test `metric`, with the mean over the clients."""
    runs, rows = finished(results), results.metrics
    is_wanted = rows["final"] & rows["run_id"].isin(runs.loc[is_staged(runs), "run_id"])
    rows = rows[is_wanted & (rows["split"] == "test")]
    configs = dict(zip(runs["run_id"], map(json.loads, runs["config"]), strict=True))
    lengths = rows["run_id"].map(lambda id: rounds_per_stage(configs[id]))
    rows = rows.assign(stage=((rows["round"] - 1) // lengths + 1).astype(int))
    return rows.groupby(["stage", "run_id", "metric"], as_index=False)["value"].mean()


def by_stage(results: Results, metric: str = "score") -> pd.DataFrame:
    """One test metric at the end of each stage, and Avg. over the stages."""
    rows = stage_means(results).loc[lambda rows: rows["metric"] == metric]
    averages = rows.groupby("run_id", as_index=False)["value"].mean().assign(column=AVERAGE)
    stages = rows.assign(column="Stage " + rows["stage"].astype(str))
    return summary(finished(results), [stages, averages])


def retention(results: Results) -> pd.DataFrame:
    """The accuracies and the two retentions, without and with the stage's identity."""
    rows = stage_means(results).groupby(["run_id", "metric"], as_index=False)["value"].mean()
    headings = columns(results).items()
    parts = [rows[rows["metric"] == name].assign(column=text) for name, text in headings]
    return summary(finished(results), parts)
