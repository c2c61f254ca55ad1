"""What all figures share: size, colours, safe text and output."""

from collections.abc import Mapping
from io import BytesIO
from math import ceil
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

WIDTH = 5.5
"""Inches."""
FONT = 8
SHADE = "#e4e4e4"
ABSENT: dict[str, Any] = {"facecolor": SHADE, "edgecolor": "white", "hatch": "///", "linewidth": 0}
"""Hatched, because overlapping bands also make grey."""
COLOURS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
"""Okabe and Ito's, for all kinds of colour vision."""
MARKERS = "os^vD<>ph"


def panels(count: int, columns: int, height: float, **shared: Any) -> tuple[Figure, list[Axes]]:
    """`height` is of one row, in inches."""
    columns = min(count, columns)
    rows = ceil(count / columns)
    figure = Figure((WIDTH, rows * height + 0.6), layout="constrained")
    grid = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for axes in grid:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=FONT, which="both")
    for spare in grid[count:]:
        spare.remove()
    return figure, grid[:count]


def style(index: int) -> dict[str, Any]:
    """Colour never stands alone: each series has its marker too."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def plain(text: object, width: int = 40) -> str:
    """Wrapped, not read as mathtext, and not hidden from a legend by a leading underscore."""
    wrapped = fill(str(text), width, max_lines=3, placeholder="…").replace("$", r"\$")
    return " " * wrapped.startswith("_") + wrapped


def label(axes: Axes, title: str = "", x: str = "", y: str = "", width: int = 32) -> None:
    axes.set_title(plain(title, width), fontsize=FONT + 1, loc="left")
    axes.set_xlabel(plain(x, width), fontsize=FONT)
    axes.set_ylabel(plain(y, width), fontsize=FONT)


def legend(figure: Figure, entries: Mapping[str, Artist]) -> None:
    longest = min(max(map(len, entries)), 36)
    figure.legend(
        list(entries.values()),
        [plain(name, 36) for name in entries],
        loc="outside lower center",
        ncols=max(2, 84 // (longest + 7)),
        fontsize=FONT,
        frameon=False,
    )


def shade_absences(axes: Axes, present: pd.Series, last: int) -> np.ndarray:
    """Lays out rounds 1 to `last`, and returns those that are not `present`."""
    absent = np.setdiff1d(np.arange(1, last + 1), present)
    for span in np.split(absent, np.flatnonzero(np.diff(absent) > 1) + 1) if len(absent) else []:
        axes.axvspan(span[0] - 0.5, span[-1] + 0.5, zorder=0, **ABSENT)
    axes.set_xlim(0.5 - last / 50, last + 0.5 + last / 50)
    axes.xaxis.set_major_locator(whole_ticks())
    return absent


def whole_ticks() -> MaxNLocator:
    return MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1)


def render(figure: Figure, format: str) -> bytes:
    """`png` at 200 dots per inch, or `pdf` with the TrueType fonts that publishers ask for."""
    buffer = BytesIO()
    with matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(buffer, format=format, dpi=200)
    return buffer.getvalue()
