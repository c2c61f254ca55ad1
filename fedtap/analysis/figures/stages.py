"""Accuracy and retention at the end of each stage of a class-incremental run."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from fedtap.analysis.choice import featured, require_variants
from fedtap.analysis.figures import canvas
from fedtap.analysis.intervals import over_seeds
from fedtap.analysis.stages import columns, stage_means
from fedtap.analysis.variants import finished
from fedtap.results.load import Results


def stages(results: Results, variants: Sequence[str] | None = None) -> Figure:
    """Means over seeds; by default of each method's best on the hold-out."""
    names = list(variants or featured(results))
    require_variants(results, names)
    rows = stage_means(results).merge(finished(results)[["run_id", "variant"]])
    means = over_seeds(rows, ["variant", "metric", "stage"])
    styles = {name: canvas.style(index) for index, name in enumerate(names)}
    titles = columns(results)
    figure, grid = canvas.panels(len(titles), 2, 1.3, sharex=True, sharey="row")
    for axes, (metric, title) in zip(grid, titles.items(), strict=True):
        for name, style in styles.items():
            own = means[(means["variant"] == name) & (means["metric"] == metric)]
            axes.plot(own["stage"], own["mean"], linewidth=1.2, markersize=3, **style)
        canvas.label(axes, title, x="stage" * (axes in grid[-2:]), y="%" * (axes in grid[::2]))
        axes.xaxis.set_major_locator(canvas.whole_ticks())
    canvas.legend(
        figure, {name: Line2D([], [], markersize=3, **style) for name, style in styles.items()}
    )
    return figure
