"""`fedtap sheet`: a contact sheet of test images, their labels and a run's predictions."""

import json
from io import BytesIO

import numpy as np
import torch
from matplotlib import colormaps
from matplotlib.figure import Figure
from torch import Tensor

from fedtap.commands import launch
from fedtap.commands.display import Display
from fedtap.config.scenario import Scenario
from fedtap.errors import InputError
from fedtap.federation.plan import Plan
from fedtap.federation.planner import Planner
from fedtap.federation.saved_model import Model, model_file, read_model
from fedtap.provenance.settings import settings_id
from fedtap.results.derived import replacing
from fedtap.results.tables import Row
from fedtap.tasks.label import IGNORE, Label

CELL_INCHES = 1.5
_QUALITATIVE = [colormaps[name](np.arange(20))[:, :3] for name in ("tab20", "tab20b", "tab20c")]
CLASS_COLOURS = np.resize(np.concatenate([np.zeros((1, 3)), *_QUALITATIVE]), (256, 3))


def sheet(scenario: Scenario, out: launch.Location | None, count: int, display: Display) -> None:
    if (kind := scenario.problem_kind) != "dense-prediction":
        raise InputError(f"{scenario.name} is a {kind} scenario, so it has no label maps to draw.")
    planner = Planner(display.caching)
    plan, problem = planner.plan(scenario), planner.problem(scenario)
    store, stored = launch.open_output(out, scenario.name)
    run_id, test = _finished_run(plan, stored), problem.dataset.test
    indices = np.unique(np.linspace(0, len(test) - 1, count).astype(int))
    images = [test.get("image", index) for index in indices]
    rows = {"image": images}
    for name, task in problem.tasks.items():
        truths = [test.get(scenario.label_of(name), index) for index in indices]
        rows[name] = [paint(truth, task.label, truth) for truth in truths]
        client = next(member.id for member in problem.schedule.scored if member.task == name)
        if run_id and store.exists(model_file(run_id, client)):
            model = Model(scenario, client).eval()
            model.network.load_state_dict(read_model(store, model_file(run_id, client))[0])
            guesses = [decode(model([image])[0], task.label) for image in images]
            rows[f"{name}\nclient {client}"] = [
                paint(g, task.label, t) for g, t in zip(guesses, truths, strict=True)
            ]
    earlier = ["sheet.png"] if any(row["format_version"] == 1 for row in stored) else []
    with replacing(store, "sheet", display.note, earlier) as write:
        file = write("sheet.png", _draw(rows, [test.ids[index] for index in indices]))
    if len(rows) == len(problem.tasks) + 1:
        why = "kept no models; run it with another --out" if run_id else "is not done there"
        display.note(f"No predictions: the run with these settings {why}.")
    display.show(f"{store.location}/{file}")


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


def paint(values: np.ndarray, label: Label, truth: np.ndarray) -> np.ndarray:
    """RGB from 0 to 1, with ignored pixels grey. Depth is scaled by the truth's farthest."""
    if label.kind == "normals":
        colours, ignored = (values.astype(float) + 1) / 2, ~values.any(-1)
    elif label.kind == "depth":
        colours, ignored = colormaps["viridis"](values / (truth.max() or 1))[..., :3], values == 0
    elif label.kind in ("sal", "edge"):
        colours, ignored = np.dstack(3 * [values.astype(float)]), values == IGNORE
    else:
        colours, ignored = CLASS_COLOURS[values], values == IGNORE
    return np.where(np.expand_dims(ignored, -1), 0.5, colours).clip(0, 1)


def _finished_run(plan: Plan, stored: list[Row]) -> str | None:
    """The latest with these settings and data, on any device, and of today's code if any is."""
    ids = plan.unnamed_ids()
    done = [
        row
        for row in stored
        if settings_id(json.loads(row["config"]), named=False) in ids
        and row["status"] == "done"
        and row["data_fingerprint"] == plan.data_fingerprint
    ]
    done.sort(key=lambda row: row["code_fingerprint"] == plan.code)
    return done[-1]["run_id"] if done else None


def _draw(rows: dict[str, list[np.ndarray]], titles: list[str]) -> bytes:
    height, width = rows["image"][0].shape[:2]
    size = CELL_INCHES * len(titles) + 0.5, CELL_INCHES * height / width * len(rows) + 0.3
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(
        len(rows), len(titles), squeeze=False, subplot_kw={"xticks": [], "yticks": []}
    )
    for cells, (name, pictures) in zip(grid, rows.items(), strict=True):
        cells[0].set_ylabel(name, parse_math=False)
        for cell, picture in zip(cells, pictures, strict=True):
            cell.imshow(picture)
    for cell, title in zip(grid[0], titles, strict=True):
        cell.set_title(title, fontsize=8, parse_math=False)
    figure.savefig(png := BytesIO(), format="png", dpi=130)
    return png.getvalue()
