"""`fedtap plan`: what a run or a sweep would do. It decodes no image."""

from collections import Counter

import numpy as np
from rich.table import Table

from fedtap.cluster.placement import Hardware, Memory, Placement, place
from fedtap.commands import launch
from fedtap.commands.display import Display
from fedtap.commands.summary import short, table
from fedtap.commands.sweep import make_search, place_trials
from fedtap.config import files
from fedtap.config.layers import load_scenario
from fedtap.config.text import read_yaml
from fedtap.data.partition import hold_out
from fedtap.errors import InputError
from fedtap.federation import presence
from fedtap.federation.cast import Cast
from fedtap.federation.plan import Plan, without_weights
from fedtap.federation.planner import outline
from fedtap.federation.rehearsal import Rehearsal, model_key, rehearse
from fedtap.federation.scenario import Scenario
from fedtap.federation.setup import samples_per_round
from fedtap.federation.stages.setup import divide
from fedtap.federation.timeline import Member, members
from fedtap.models.classifier import FrozenClassifier
from fedtap.sweeps.settings import Range, SpaceSettings
from fedtap.sweeps.space import Space, load_space

COLUMNS = 50
NO_ROOT = "/no data yet"


def preview(name: str, overrides: list[str], address: str | None, display: Display) -> None:
    load = load_space if _is_space(name) else load_scenario
    try:
        subject = load(name, overrides)
    except InputError as error:
        if not str(error).startswith("data.root"):
            raise
        subject = load(name, [f"data.root={NO_ROOT}", *overrides])
    scenarios = subject.examples if isinstance(subject, Space) else [subject]
    sketch = _Sketcher()
    plans = [sketch(scenario) for scenario in scenarios]
    for scenario in scenarios:
        _untrained(scenario).method().check()
    samples = [_samples(scenario) for scenario in scenarios]
    display.show(_timeline(scenarios[0]), _stages(scenarios[0]), samples[0])
    with launch.hardware(address, plans, display) as hardware:
        if isinstance(subject, Space):
            search = make_search(subject, sketch, hardware.device, [])
            placement = place_trials(search, plans, hardware, search.total)
            display.show(_trials(subject, search.total, placement))
        else:
            placement = place(plans, hardware)
    display.show(_placement(plans, placement, hardware))


def _is_space(name: str) -> bool:
    if name in files.bundled("tune space"):
        return True
    keys = read_yaml(files.find("scenario", name)).keys()
    return bool(keys & SpaceSettings.model_fields.keys()) and not keys & {"extends", "tasks"}


class _Sketcher:
    def __init__(self) -> None:
        self._models: dict[str, Rehearsal] = {}

    def __call__(self, scenario: Scenario) -> Plan:
        key = model_key(scenario)
        if key not in self._models:
            self._models[key] = rehearse(_untrained(scenario))
        return outline(Cast(scenario), self._models[key])


def _untrained(scenario: Scenario) -> Cast:
    return Cast(Scenario.parse(without_weights(scenario.model_dump(mode="json"))))


def _timeline(scenario: Scenario) -> Table:
    """A row for each group of a task's clients that are present in the same rounds."""
    rounds = scenario.rounds
    rows = table("task", "clients", "state", f"rounds 1 to {rounds}", "")
    groups = Counter((m.task, m.ranges, _bar(m, rounds)) for m in members(scenario))
    for (task, ranges, bar), count in groups.items():
        spans = ", ".join(f"{first}–{last}" for first, last in ranges)
        rows.add_row(task, str(count), presence.state(ranges, rounds), bar, spans)
    return rows


def _bar(member: Member, rounds: int) -> str:
    step = -(-rounds // COLUMNS)
    cells = [range(first, min(first + step, rounds + 1)) for first in range(1, rounds + 1, step)]
    shares = [len(member.present.intersection(cell)) / len(cell) for cell in cells]
    return "".join("█" if share == 1 else "▒" if share else "·" for share in shares)


def _samples(scenario: Scenario) -> str:
    if str(getattr(scenario.data, "root", "")) == NO_ROOT:
        return f"Data: {scenario.data.name}. Pass data.root=... to count its samples."
    if scenario.stages:
        return _staged_samples(scenario)
    source, train = scenario.source, scenario.train
    training, held = map(len, hold_out(len(source.ids("train")), scenario.data.holdout))
    share = training // scenario.clients
    steps = samples_per_round(scenario, training) // train.batch_size
    average = " on average" if scenario.data.partition == "dirichlet" else ""
    return (
        f"Data: {scenario.data.name}, with {training} training, {held} hold-out and "
        f"{len(source.ids('test'))} test images.\nClients: {scenario.clients}, each with {share} "
        f"images{average}, and {steps * train.batch_size} samples a round in {steps} steps."
    )


def _staged_samples(scenario: Scenario) -> str:
    source = scenario.source
    division = divide(Cast(scenario), source.ids("train"), source.ids("test"))
    sizes = np.array([[list(map(len, lesson)) for lesson in own] for own in division.lessons])
    training, held, tested = sizes.sum(axis=(0, 1))
    return (
        f"Data: {scenario.data.name}, with {len(division.names)} classes in {training} training, "
        f"{held} hold-out and {tested} local test images, and {division.surrogate.size} on the "
        f"server.\nClients: {scenario.clients}, each with {sizes[..., 0].min()} to "
        f"{sizes[..., 0].max()} training images in a stage."
    )


def _stages(scenario: Scenario) -> str:
    if not (stages := scenario.stages):
        return ""
    own = stages.private_classes + stages.public_classes
    return (
        f"Stages: {stages.count}, of {scenario.rounds // stages.count} rounds and "
        f"{own // stages.count} classes. A client has {stages.private_classes} private classes "
        f"and the {stages.public_classes} public ones."
    )


def _encoder(plan: Plan) -> str:
    cast = _untrained(Scenario.parse(plan.config))
    network = cast.method().initial_network(cast.members[0].task) if cast.curriculum else None
    if isinstance(network, FrozenClassifier):
        millions = sum(p.numel() for p in network.backbone.parameters()) / 1e6
        return f"{cast.scenario.model.encoder}, frozen ({millions:.2f}M weights per actor)"
    return cast.trained_encoder.encoder


def _trials(space: Space, total: int, placement: Placement) -> str:
    settings = space.settings
    lines = [
        f"  {key}: {axis.low:g} to {axis.high:g}"
        if isinstance(axis, Range)
        else f"  {key}: {', '.join(map(short, axis))}"
        for key, axis in space.axes.items()
    ]
    seeds = len(settings.seeds)
    heading = (
        f"Trials: {total}, from {total // seeds} points by {settings.search} search and {seeds} "
        f"seeds, {placement.runs} at a time. The lines above describe the first."
    )
    return "\n".join([heading, *lines])


def _placement(plans: list[Plan], placement: Placement, hardware: Hardware) -> str:
    largest = max(plans, key=lambda plan: sum(Memory.of(plan, 1)))
    inline = largest.execution.mode == "inline"
    memory = Memory.of(largest, placement.workers)
    millions = largest.footprint.weights / 1e6
    model = "Largest model" if len(plans) > 1 else "Model"
    return (
        f"{model}: {_encoder(largest)}, {millions:.2f}M weights per client.\n"
        f"Placement: {'one process' if inline else placement}, on {hardware}.\n"
        f"Memory per run, estimated: {memory.clients / 1e9:.1f} GB for the clients on "
        f"{hardware.device.type}, and {memory.server / 1e9:.1f} GB for the server. "
        "A method's own state comes on top."
    )
