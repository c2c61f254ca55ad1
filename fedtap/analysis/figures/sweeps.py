"""What a sweep's keys do to the hold-out score."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fedtap.analysis.choice import ranking
from fedtap.analysis.effects import sensitivity
from fedtap.analysis.figures import canvas
from fedtap.analysis.profiles import is_continuous, levels_of, profiles
from fedtap.analysis.variants import finished, groups, short_key, varied
from fedtap.errors import InputError, suggest
from fedtap.results.load import Results

BINS = 4
_SCORE = "hold-out score"
_NOTHING = "no key varies on its own among the finished runs with a hold-out score"


def response(results: Results) -> Figure:
    """A panel per method and key: each seed, their mean, and the seed noise (Figure 5)."""
    shown = [profile for profile in profiles(results) if not profile.scores.empty]
    if not shown:
        raise InputError(_NOTHING)
    figure, grid = canvas.panels(len(shown), 2, 1.8, sharey=True)
    entries: dict[str, Artist] = {}
    for index, (axes, profile) in enumerate(zip(grid, shown, strict=True)):
        means = profile.scores.mean()
        x = np.arange(len(means))
        (entries["mean over seeds"],) = axes.plot(x, means, markersize=4, **canvas.style(0))
        if len(profile.scores) > 1:
            lines = axes.plot(x, profile.scores.T, color="#777777", linewidth=0.6, zorder=1)
            band = means.mean() - profile.noise, means.mean() + profile.noise
            entries["one seed"] = lines[0]
            entries["± seed noise"] = axes.axhspan(*band, color=canvas.SHADE, zorder=0)
        is_crowded = sum(len(level) + 2 for level in means.index) > 36
        names = [canvas.plain(level, 16) for level in means.index]
        axes.set_xticks(x, names, rotation=90 * is_crowded)
        title = profile.method + ", fitted" * bool(profile.scatter)
        canvas.label(axes, title, short_key(profile.key), _SCORE * (index % 2 == 0))
    canvas.legend(figure, entries)
    return figure


def importance(results: Results) -> Figure:
    """Each key's effect with its 95% interval, against the seed noise."""
    table = sensitivity(results).dropna(subset="effect")
    if table.empty:
        raise InputError(_NOTHING)
    figure, (axes,) = canvas.panels(1, 1, 0.6 + 0.36 * len(table))
    y, names = np.arange(len(table)), table["key"].map(short_key)
    if table["method"].nunique() > 1:
        names = table["method"] + ": " + names
    axes.barh(y, table["noise"].fillna(0), 0.8, color=canvas.SHADE)
    entries: dict[str, Artist] = {}
    (entries["effect"],) = axes.plot(table["effect"], y, "o", color=canvas.COLOURS[0])
    if table["high"].notna().any():
        entries["95% interval"] = axes.hlines(y, table["low"], table["high"], canvas.COLOURS[0])
        entries["seed noise"] = Patch(color=canvas.SHADE)
    verdicts = zip(names, table["verdict"], strict=True)
    axes.set_yticks(y, [f"{canvas.plain(name, 30)}\n({verdict})" for name, verdict in verdicts])
    axes.invert_yaxis()
    canvas.label(axes, x=f"{_SCORE}, best value minus worst", width=60)
    canvas.legend(figure, entries)
    return figure


def heat_map(results: Results, x: str, y: str, method: str | None = None) -> Figure:
    """The mean over all else that varies, with a continuous key cut into quarters.

    If some settings of the other keys fill the whole map, only those count. `method` is needed
    only where several have both keys.
    """
    keys, points = varied(results), ranking(results).set_index("variant")
    for key in (x, y):
        if key not in keys:
            raise InputError(f"{key} does not vary. {suggest(key, keys.columns)}")
    points = points[["method", "adjusted"]].assign(x=keys[x], y=keys[y]).dropna()
    points = points if method is None else points[points["method"] == method]
    if points["method"].nunique() != 1:
        raise InputError(f"name one method that varies {x} and {y} and has a hold-out score")
    points = points.assign(x=_cells(points["x"]), y=_cells(points["y"]))
    cell, others = groups(points[["x", "y"]]), groups(keys.loc[points.index].drop(columns=[x, y]))
    fills = cell.groupby(others).transform("nunique") == cell.nunique()
    points = points[fills] if fills.any() else points
    cells = points.groupby(["y", "x"], observed=False)["adjusted"].mean().unstack()

    figure, (axes,) = canvas.panels(1, 1, 1 + 0.32 * len(cells))
    image = axes.imshow(cells, cmap="cividis", origin="lower", aspect="auto")
    for (row, column), value in np.ndenumerate(cells.to_numpy()):
        if not np.isnan(value):
            colour = "black" if value > np.mean(image.get_clim()) else "white"
            text = f"{value:.2f}"
            axes.text(column, row, text, color=colour, ha="center", va="center", size=canvas.FONT)
    axes.set_xticks(range(cells.shape[1]), [canvas.plain(name, 12) for name in cells.columns])
    axes.set_yticks(range(cells.shape[0]), [canvas.plain(name, 16) for name in cells.index])
    canvas.label(axes, f"{points['method'].iloc[0]}: {_SCORE}", short_key(x), short_key(y), 60)
    figure.colorbar(image).ax.tick_params(labelsize=canvas.FONT)
    return figure


def history(results: Results) -> Figure:
    """Each variant's hold-out score in the order of finishing, and the best so far."""
    ended = finished(results).groupby("variant")["finished"].max()
    points = ranking(results).dropna(subset="adjusted").join(ended, on="variant")
    if points.empty:
        raise InputError("no finished run has a hold-out score")
    points = points.sort_values("finished").set_axis(range(1, len(points) + 1))
    scores, is_complete = points["adjusted"], points["complete"]
    figure, (axes,) = canvas.panels(1, 1, 2.2)
    entries: dict[str, Artist] = {}
    for name, rows, face in (("variant", is_complete, None), ("fewer seeds", ~is_complete, "w")):
        if rows.any():
            (entries[name],) = axes.plot(scores[rows], ls="", ms=3.5, mfc=face, **canvas.style(0))
    best = scores.where(is_complete).cummax().ffill()
    (entries["best so far"],) = axes.step(best.index, best, where="post", color=canvas.COLOURS[1])
    axes.xaxis.set_major_locator(canvas.whole_ticks())
    canvas.label(axes, x="variants, in order of finishing", y=_SCORE)
    canvas.legend(figure, entries)
    return figure


def _cells(values: pd.Series) -> pd.Categorical:
    if not is_continuous(values):
        return pd.Categorical(values, levels_of(values))
    bins = pd.qcut(values.astype(float), BINS, duplicates="drop")
    ranges = values.groupby(bins, observed=True).transform(
        lambda inside: f"{min(inside, key=float)} to {max(inside, key=float)}"
    )
    return pd.Categorical(ranges, ranges[bins.sort_values().index].unique())
