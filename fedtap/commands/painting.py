"""Label maps and predictions as pictures, with a key to their colours."""

from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from torch import Tensor

from fedtap.tasks.label import IGNORE, Label

CELL_INCHES, COLUMN_INCHES, LINE_INCHES = 1.5, 1.1, 0.125
"""Of a picture's width, and of a legend's column and line."""
DEPTH_COLOURS, GREY = "viridis", (0.5, 0.5, 0.5)
_QUALITATIVE = [colormaps[name](np.arange(20))[:, :3] for name in ("tab20", "tab20b", "tab20c")]
_COLOURED = [colour for colour in np.concatenate(_QUALITATIVE) if np.ptp(colour) > 0.01]
CLASS_COLOURS = np.resize([np.zeros(3), *_COLOURED], (256, 3))


class Strip(NamedTuple):
    """A row of the sheet."""

    title: str
    pictures: list[np.ndarray]
    classes: dict[int, str] | None = None
    """The names of those that it shows."""
    farthest: float = 0
    """The depth at the end of its scale."""


def decode(output: Tensor, label: Label) -> np.ndarray:
    """A network's output, outputs×H×W, in the form of a stored label; edges stay soft."""
    match label.kind:
        case "normals":
            return torch.nn.functional.normalize(output, dim=0).permute(1, 2, 0).numpy()
        case "edge":
            return output[0].sigmoid().numpy()
        case "depth":
            return output[0].numpy()
    return output.argmax(0).numpy()


def strips(maps: dict[str, list[np.ndarray]], label: Label) -> list[Strip]:
    """A task's rows, of which the first is the truth. All its depths are on one scale."""
    truths, rows = next(iter(maps.values())), []
    farthest = float(max(truth.max() for truth in truths) or 1) if label.kind == "depth" else 0
    for title, own in maps.items():
        shown = set().union(*(np.unique(map_).tolist() for map_ in own if label.classes))
        names = dict(enumerate(label.classes)) | {IGNORE: "unlabelled"}
        classes = {index: name for index, name in names.items() if index in shown}
        rows.append(Strip(title, [paint(map_, label, farthest) for map_ in own], classes, farthest))
    return rows


def paint(values: np.ndarray, label: Label, farthest: float) -> np.ndarray:
    """RGB from 0 to 1, with ignored pixels grey."""
    if label.kind == "normals":
        colours, ignored = (values.astype(float) + 1) / 2, ~values.any(-1)
    elif label.kind == "depth":
        colours, ignored = colormaps[DEPTH_COLOURS](values / farthest)[..., :3], values == 0
    elif label.kind in ("sal", "edge"):
        colours, ignored = np.dstack(3 * [values.astype(float)]), values == IGNORE
    else:
        colours, ignored = CLASS_COLOURS[values], values == IGNORE
    return np.where(np.expand_dims(ignored, -1), GREY, colours).clip(0, 1)


def draw(rows: list[Strip], titles: list[str]) -> bytes:
    height, width = rows[0].pictures[0].shape[:2]
    row_inches = CELL_INCHES * height / width
    lines = max(1, int(row_inches / LINE_INCHES) - 1)
    columns = [-(-len(row.classes or ()) // lines) for row in rows]
    widths = [CELL_INCHES] * len(titles) + [COLUMN_INCHES * max(*columns, 0.6)]
    figure = Figure((sum(widths) + 0.5, row_inches * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(
        len(rows), len(widths), width_ratios=widths, subplot_kw={"xticks": [], "yticks": []}
    )
    for (*cells, key), row, count in zip(grid, rows, columns, strict=True):
        cells[0].set_ylabel(row.title, parse_math=False)
        for cell, picture in zip(cells, row.pictures, strict=True):
            cell.imshow(picture)
        _explain(key, row, count)
    for cell, title in zip(grid[0], titles, strict=False):
        cell.set_title(title, fontsize=8, parse_math=False)
    figure.savefig(png := BytesIO(), format="png", dpi=130)
    return png.getvalue()


def _explain(axes: Any, row: Strip, columns: int) -> None:
    axes.set_axis_off()
    if row.classes:
        colours = [GREY if index == IGNORE else CLASS_COLOURS[index] for index in row.classes]
        patches, names = [Patch(color=colour) for colour in colours], list(row.classes.values())
        style = {"fontsize": 6, "frameon": False, "handlelength": 1, "columnspacing": 1}
        legend = axes.legend(patches, names, loc="center left", ncols=columns, **style)
        legend.set_in_layout(False)
        for text in legend.get_texts():
            text.set_parse_math(False)
    elif row.farthest:
        scale = ScalarMappable(Normalize(0, row.farthest), DEPTH_COLOURS)
        bar = axes.figure.colorbar(scale, axes.inset_axes((0, 0.1, 0.06, 0.8)))
        bar.set_label("metres", fontsize=7)
        bar.ax.tick_params(labelsize=7)
