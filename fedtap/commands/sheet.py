"""`fedtap sheet`: a contact sheet of test images, their labels and a run's predictions."""

import json

import numpy as np

from fedtap.commands import launch
from fedtap.commands.display import Display
from fedtap.commands.painting import Strip, decode, draw, strips
from fedtap.config.scenario import Scenario
from fedtap.errors import InputError
from fedtap.federation.plan import Plan
from fedtap.federation.planner import Planner
from fedtap.federation.saved_model import Model, model_file, read_model
from fedtap.provenance.settings import settings_id
from fedtap.results.derived import replacing
from fedtap.results.tables import Row


def sheet(scenario: Scenario, out: launch.Location | None, count: int, display: Display) -> None:
    if (kind := scenario.problem_kind) != "dense-prediction":
        raise InputError(f"{scenario.name} is a {kind} scenario, so it has no label maps to draw.")
    planner = Planner(display.caching)
    plan, problem = planner.plan(scenario), planner.problem(scenario)
    store, stored = launch.open_output(out, scenario.name)
    run_id, test = _finished_run(plan, stored), problem.dataset.test
    indices = np.unique(np.linspace(0, len(test) - 1, count).astype(int))
    images = [test.get("image", index) for index in indices]
    rows = [Strip("image", images)]
    for name, task in problem.tasks.items():
        maps = {name: [test.get(scenario.label_of(name), index) for index in indices]}
        client = next(member.id for member in problem.schedule.scored if member.task == name)
        if run_id and store.exists(model_file(run_id, client)):
            model = Model(scenario, client).eval()
            model.network.load_state_dict(read_model(store, model_file(run_id, client))[0])
            maps[f"{name}\nclient {client}"] = [decode(model([i])[0], task.label) for i in images]
        rows += strips(maps, task.label)
    earlier = ["sheet.png"] if any(row["format_version"] == 1 for row in stored) else []
    with replacing(store, "sheet", display.note, earlier) as write:
        file = write("sheet.png", draw(rows, [test.ids[index] for index in indices]))
    if len(rows) == len(problem.tasks) + 1:
        why = "kept no models; run it with another --out" if run_id else "is not done there"
        display.note(f"No predictions: the run with these settings {why}.")
    display.show(f"{store.location}/{file}")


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
