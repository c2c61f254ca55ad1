"""Scores per round above the size of the prototype pool (the paper's Figure 2)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from fedtap.analysis.choice import featured, require_variants
from fedtap.analysis.figures import canvas
from fedtap.analysis.intervals import over_seeds
from fedtap.analysis.tables import edge_thresholds
from fedtap.analysis.variants import finished
from fedtap.results.load import Results

_POINT = ["metric", "final", "round"]
_FINAL: dict[str, Any] = {"markersize": 6, "markerfacecolor": "none", "linestyle": "none"}
_MARK: dict[str, Any] = {"markersize": 5, "linestyle": "none"}
_ABSENCE = {"leave_score": ("on leaving", "+"), "rejoin_score": ("on rejoining", "x")}


def curves(results: Results, variants: Sequence[str] | None = None) -> Figure:
    """Means over seeds with 95% bands; by default of each method's best on the hold-out."""
    names = list(variants or featured(results))
    require_variants(results, names)
    runs = finished(results).loc[lambda runs: runs["variant"].isin(names)]
    shown, labels = results.select(runs["run_id"]), runs[["run_id", "variant"]]
    metrics, prototypes = shown.metrics.merge(labels), shown.prototypes.merge(labels)
    styles = {name: canvas.style(index) for index, name in enumerate(names)}
    tasks, last = metrics.groupby("task"), metrics["round"].max()
    figure, grid = canvas.panels(len(tasks) + (not prototypes.empty), 1, 1.15, sharex=True)
    entries: dict[str, Artist] = {n: Line2D([], [], markersize=3, **s) for n, s in styles.items()}
    entries["whole test split"] = Line2D([], [], color="k", marker="o", **_FINAL)

    for axes, (task, rows) in zip(grid, tasks, strict=False):
        absent = canvas.shade_absences(axes, rows.loc[rows["split"] == "train", "round"], last)
        if len(absent):
            entries["task absent"] = Patch(**canvas.ABSENT)
        tested = rows[(rows["split"] == "test") & rows["metric"].isin(["score", *_ABSENCE])]
        scores = tested.groupby(["variant", "run_id", *_POINT], as_index=False)["value"].mean()
        for name, own in scores.groupby("variant"):
            _scores(axes, own, absent, styles[name])
        low, high = scores["value"].min(), scores["value"].max()
        room = 0.12 * (high - low) or 1
        axes.set_ylim(low - room, high + room)  # the band of two seeds would flatten every line
        title = f"{task} ({', '.join(rows['state'].unique())})"
        counts = sorted(set(edge_thresholds(runs)))
        if (rows["metric"] == "odsF").any() and counts != [99]:
            title += f", odsF at {' or '.join(map(str, counts))} thresholds"
        canvas.label(axes, title, y="test score", width=70)
    for metric, (name, marker) in _ABSENCE.items():
        if (metrics["metric"] == metric).any():
            entries[name] = Line2D([], [], color="k", marker=marker, **_MARK)
    if not prototypes.empty:
        for name, own in prototypes.groupby("variant"):
            _pool(grid[-1], own, styles[name]["color"])
        canvas.label(grid[-1], "prototype pool", y="prototypes")
        for event, marker in (("added", "^"), ("pruned", "v")):
            entries[event] = Line2D([], [], color="k", marker=marker, markersize=4, linestyle="")
    grid[-1].set_xlabel("round", fontsize=canvas.FONT)
    figure.align_ylabels()
    canvas.legend(figure, entries)
    return figure


def _scores(axes: Axes, rows: pd.DataFrame, absent: np.ndarray, style: dict[str, Any]) -> None:
    """The line breaks at an absence, and is dotted to the final score, which is of more images."""
    means = over_seeds(rows, _POINT).sort_values("round")
    scores = means[means["metric"] == "score"]
    final, curve = scores[scores["final"]], scores[~scores["final"]]
    for _, part in curve.groupby(np.searchsorted(absent, curve["round"])):
        axes.plot(part["round"], part["mean"], markersize=3, linewidth=1.2, **style)
        band = part["round"], part["low"], part["high"]
        axes.fill_between(*band, color=style["color"], alpha=0.13, linewidth=0)
    axes.plot(final["round"], final["mean"], **style, **_FINAL)
    for metric, (_, marker) in _ABSENCE.items():
        marks = means[means["metric"] == metric]
        axes.plot(marks["round"], marks["mean"], color=style["color"], marker=marker, **_MARK)
    end = pd.concat([curve.tail(1), final.tail(1)])
    if not pd.Series(absent).between(end["round"].min(), end["round"].max()).any():
        axes.plot(end["round"], end["mean"], ":", color=style["color"], linewidth=0.9)


def _pool(axes: Axes, rows: pd.DataFrame, colour: str) -> None:
    """All of a method's pools together. A mark means that it happened with at least one seed."""
    rows = rows.assign(size=~rows["pruned"], added=rows["added"] & (rows["round"] > 1))
    counts = rows.groupby(["round", "run_id"])[["size", "added", "pruned"]].sum()
    means = counts.groupby("round").mean()
    axes.step(means.index, means["size"], where="mid", color=colour, linewidth=1.2)
    for event, marker in (("added", "^"), ("pruned", "v")):
        sizes = means.loc[means[event] > 0, "size"]
        face = colour if event == "added" else "black"
        axes.plot(sizes.index, sizes, marker, color=face, markersize=4)
    axes.yaxis.set_major_locator(canvas.whole_ticks())
