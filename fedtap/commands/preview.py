"""`fedtap plan`: what a run or a sweep would do. It decodes no image."""

from collections import Counter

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
from fedtap.problems.profile import Profile
from fedtap.schedule import Member, members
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
    planner = Planner()

    def profile(scenario: Scenario) -> Profile:
        untrained = Scenario.parse(without_weights(scenario.model_dump(mode="json")))
        return planner.try_out(problem_of(untrained))

    def sketch(scenario: Scenario) -> Plan:
        return planner.outline(problem_of(scenario), profile(scenario))

    plans, samples = list(map(sketch, scenarios)), list(map(_samples, scenarios))
    display.show(_timeline(scenarios[0]), problem_of(scenarios[0]).describe(), samples[0])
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
    groups = Counter((m.task, m.ranges, _bar(m, rounds)) for m in members(scenario))
    for (task, ranges, bar), count in groups.items():
        spans = ", ".join(f"{first}–{last}" for first, last in ranges)
        rows.add_row(task, str(count), presence.state(ranges, rounds), bar, spans)
    return rows


def _bar(member: Member, rounds: int) -> str:
    step = -(-rounds // COLUMNS)
    cells = [range(first, min(first + step, rounds + 1)) for first in range(1, rounds + 1, step)]
    shares = [sum(map(member.takes_part, cell)) / len(cell) for cell in cells]
    return "".join("█" if share == 1 else "▒" if share else "·" for share in shares)


def _samples(scenario: Scenario) -> str:
    if str(getattr(scenario.data, "root", "")) == NO_ROOT:
        return f"Data: {scenario.data.name}. Pass data.root=... to count its samples."
    return problem_of(scenario).describe_data()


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
