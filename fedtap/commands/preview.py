"""`fedtap plan`: what a run or a sweep would do. It decodes no image."""

from collections import Counter
from dataclasses import replace
from functools import cache
from itertools import groupby
from typing import Any

from rich.table import Table

from fedtap.cluster.placement import Hardware, Memory, Placement, place
from fedtap.commands import launch
from fedtap.commands.display import Display
from fedtap.commands.summary import short, table
from fedtap.commands.sweep import make_search, place_trials
from fedtap.config import files, presence
from fedtap.config.layers import load_scenario
from fedtap.config.scenario import Scenario
from fedtap.config.text import read_yaml
from fedtap.errors import InputError
from fedtap.federation.plan import Plan, without_weights
from fedtap.federation.planner import Planner, problem_of
from fedtap.members import Member, members
from fedtap.problems.base import Problem
from fedtap.problems.profile import Profile
from fedtap.schedule import Schedule
from fedtap.sweeps.settings import Range, SpaceSettings
from fedtap.sweeps.space import Space, load_space

COLUMNS, MOST_ROWS = 50, 100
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
    planner, latest = Planner(), list[Any]()

    def problem(scenario: Scenario) -> Problem:
        return problem_of(scenario, ("0", "1") if _lacks_data(scenario) else ())

    def profile(scenario: Scenario) -> Profile:
        untrained = Scenario.parse(without_weights(scenario.model_dump(mode="json")))
        return planner.try_out(problem(untrained))

    def sketch(scenario: Scenario) -> Plan:
        """A point's seeds come in a row, and differ in nothing that is shown."""
        if not (latest and latest[0] == scenario.model_copy(update={"seed": latest[0].seed})):
            latest[:] = scenario, planner.outline(problem(scenario), profile(scenario))
        return replace(latest[1], config=latest[1].config | {"seed": scenario.seed})

    plans, samples = list(map(sketch, scenarios)), list(map(_samples, scenarios))
    first = scenarios[0]
    display.show(_timeline(first), _federation(first), problem(first).describe(), samples[0])
    with launch.hardware(address, plans, display) as hardware:
        if isinstance(subject, Space):
            search = make_search(subject, sketch, hardware.device, [])
            placement = place_trials(search, plans, hardware, search.total)
            display.show(_trials(subject, search.total, placement))
        else:
            placement = place(plans, hardware)
    largest = max(plans, key=lambda plan: sum(Memory.of(plan, 1)))
    encoder = profile(scenarios[plans.index(largest)]).encoder
    model = f"{'Largest model' if len(plans) > 1 else 'Model'}: {encoder}"
    display.show(_placement(model, largest, placement, hardware))


def _is_space(name: str) -> bool:
    if name in files.bundled("tune space"):
        return True
    keys = read_yaml(files.find("scenario", name)).keys()
    return bool(keys & SpaceSettings.model_fields.keys()) and not keys & {"extends", "tasks"}


def _timeline(scenario: Scenario) -> Table:
    """A row for each group of a task's clients that are present in the same rounds."""
    rounds = scenario.rounds
    rows = table("task", "clients", "state", f"rounds 1 to {rounds}", "")
    everyone = members(scenario)

    def shown(member: Member) -> presence.Ranges:
        """Drop-out is shown only while each client could have a row of its own."""
        if len(everyone) > MOST_ROWS:
            return member.ranges
        return tuple((round, round) for round in member.present)

    groups = Counter((m.task, m.ranges, _bar(shown(m), rounds)) for m in everyone)
    for (task, ranges, bar), count in groups.items():
        spans = ", ".join(f"{first}–{last}" for first, last in ranges)
        rows.add_row(task, str(count), presence.state(ranges, rounds), bar, spans)
    return rows


@cache
def _bar(ranges: presence.Ranges, rounds: int) -> str:
    step, present = -(-rounds // COLUMNS), {r for a, b in ranges for r in range(a, b + 1)}
    cells = [range(first, min(first + step, rounds + 1)) for first in range(1, rounds + 1, step)]
    shares = [len(present.intersection(cell)) / len(cell) for cell in cells]
    return "".join("█" if share == 1 else "▒" if share else "·" for share in shares)


def _federation(scenario: Scenario) -> str:
    """What the timeline does not show."""
    schedule, lines = Schedule(scenario), []
    if drawn := scenario.clients_per_round:
        how_many = f"{drawn:.1%}" if drawn < 1 else drawn
        lines.append(
            f"Sampling: {how_many} of those present in each round. In all, "
            f"{len(schedule.started(scenario.rounds))} train and {len(schedule.scored)} are scored."
        )
    named = [member for member in schedule.members if member.name]
    for name, own in groupby(sorted(named, key=lambda m: m.name)[:MOST_ROWS], lambda m: m.name):
        lines.append(f"{name}: {', '.join(f'client {m.id} ({m.task})' for m in own)}")
    return "\n".join(lines)


def _lacks_data(scenario: Scenario) -> bool:
    return str(getattr(scenario.data, "root", "")) == NO_ROOT


def _samples(scenario: Scenario) -> str:
    if _lacks_data(scenario):
        return f"Data: {scenario.data.name}. Pass data.root=... to count its samples."
    return f"{problem_of(scenario).describe_data()}\n{scenario.source.division}".strip()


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


def _placement(model: str, largest: Plan, placement: Placement, hardware: Hardware) -> str:
    memory = Memory.of(largest, placement.workers)
    millions = largest.footprint.weights / 1e6
    return (
        f"{model}, {millions:.2f}M weights per client.\n"
        f"Placement: {placement}, on {hardware}.\n"
        f"Memory per run, estimated: {memory.clients / 1e9:.1f} GB for the clients on "
        f"{hardware.device.type}, and {memory.server / 1e9:.1f} GB for the server. "
        "A method's own state comes on top."
    )
