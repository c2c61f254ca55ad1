"""One run's prototypes: where they lie among the tasks, and who selects them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from fedtap.analysis.choice import ranking
from fedtap.analysis.figures import canvas
from fedtap.analysis.variants import finished
from fedtap.errors import InputError
from fedtap.results.load import Results

MOST_CLIENTS = 12
_UNSELECTED = "#c9dff0"


def run_with_prototypes(results: Results) -> pd.Series | None:
    """The first seed of the best variant on the hold-out, among those that have prototypes."""
    runs = ranking(results)[["variant"]].merge(finished(results))
    runs = runs[runs["run_id"].isin(results.prototypes["run_id"].unique())]
    return None if runs.empty else runs.iloc[0]


def embedding(results: Results, run_id: str | None = None) -> Figure:
    """Clients' updates in their first and last rounds, and the last pool (Figures 3 and 4).

    Both panels show the same two principal components of the updates, scaled to unit length.
    """
    run, pool, tasks = _one_run(results, run_id)
    rounds = run.rounds.sort_values("round")["embeddings"]
    updates = pd.DataFrame([u for row in rounds for u in row], columns=["client", "vector"])
    kept = pool.loc[pool["vector"].notna() & ~pool["pruned"], "vector"]
    if updates.empty:
        raise InputError("this run recorded no embeddings")
    vectors = np.stack([*updates["vector"], *kept]).astype(float)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    vectors -= vectors[: len(updates)].mean(0)
    _, singular, components = np.linalg.svd(vectors[: len(updates)], full_matrices=False)
    points = np.pad(vectors @ components.T, [(0, 0), (0, 1)])[:, :2]
    shares = np.pad(singular**2, (0, 1)) / max((singular**2).sum(), 1e-12)
    updates[["x", "y"]] = points[: len(updates)]

    figure, grid = canvas.panels(2, 2, 2.6, sharex=True, sharey=True)
    entries: dict[str, Artist] = {}
    for axes, which in zip(grid, ("first", "last"), strict=True):
        rows = updates.drop_duplicates("client", keep=which).join(tasks, on="client")
        for index, (task, own) in enumerate(rows.groupby("task")):
            entries[str(task)] = axes.scatter(own["x"], own["y"], 30, **canvas.style(index))
        canvas.label(axes, f"each client's {which} round", f"component 1 ({shares[0]:.0%})")
    grid[0].set_ylabel(f"component 2 ({shares[1]:.0%})")
    x, y = points[len(updates) :].T
    entries["prototype"] = grid[1].scatter(x, y, 22, "black", marker="+", linewidths=0.7)
    canvas.legend(figure, entries)
    return figure


def selection(
    results: Results, run_id: str | None = None, clients: Sequence[int] | None = None
) -> Figure:
    """A panel per client. By default there are at most 12, spread over the tasks."""
    run, pool, tasks = _one_run(results, run_id)
    if not clients:
        turns = tasks.groupby(tasks).cumcount().sort_values(kind="stable")
        clients = sorted(turns.index[:MOST_CLIENTS])
    if unknown := set(clients) - set(tasks.index):
        raise InputError(f"this run has no client {min(unknown)}; it has {list(tasks.index)}")
    figure, grid = canvas.panels(len(clients), 2, 1.25, sharex=True, sharey=True)
    last, count = pool["round"].max(), pool["prototype"].max() + 1
    for axes, client in zip(grid, clients, strict=True):
        present = run.rounds.loc[[client in row for row in run.rounds["clients"]], "round"]
        rows = pool[pool["round"].isin(present)]
        cells = np.full((count, last), np.nan)
        cells[rows["prototype"], rows["round"] - 1] = [client in row for row in rows["clients"]]
        colours = ListedColormap([_UNSELECTED, canvas.COLOURS[0]])
        edges = np.arange(last + 1) + 0.5, np.arange(count + 1) - 0.5
        axes.pcolormesh(*edges, cells, cmap=colours, vmin=0, vmax=1, rasterized=True)
        canvas.shade_absences(axes, present, last)
        axes.yaxis.set_major_locator(canvas.whole_ticks())
        canvas.label(axes, f"client {client}: {tasks[client]}")
    for axes in grid[::2]:
        axes.set_ylabel("prototype")
    for axes in grid[-2:]:
        axes.set_xlabel("round", visible=True)
        axes.tick_params(labelbottom=True)
    key = {"selected": Patch(color=canvas.COLOURS[0]), "in the pool": Patch(color=_UNSELECTED)}
    canvas.legend(figure, key | {"absent": Patch(**canvas.ABSENT)})
    return figure


def _one_run(results: Results, run_id: str | None) -> tuple[Results, pd.DataFrame, pd.Series]:
    """Its tables, the pool that its decoders use, and each client's task."""
    if run_id is None and (best := run_with_prototypes(results)) is not None:
        run_id = best["run_id"]
    run = results.select([run_id] if run_id else [])
    pool = run.prototypes[run.prototypes["pool"] != "encoder"]
    if pool.empty:
        raise InputError(f"no prototypes were recorded by {run_id or 'any finished run'}")
    return run, pool, run.metrics.groupby("client")["task"].first()
