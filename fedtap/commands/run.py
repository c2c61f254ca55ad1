"""`fedtap run`."""

from collections.abc import Iterable
from itertools import filterfalse

from fedtap.cluster import detached, output, start
from fedtap.cluster.placement import place
from fedtap.cluster.server import Job
from fedtap.commands import launch
from fedtap.commands.damage import naming_later_damage, set_aside_damaged
from fedtap.commands.display import Display
from fedtap.commands.summary import run_table
from fedtap.config.scenario import Scenario
from fedtap.errors import RunError
from fedtap.federation.plan import Plan
from fedtap.federation.planner import Planner
from fedtap.federation.progress import Progress
from fedtap.federation.run import play
from fedtap.federation.saved_model import model_file
from fedtap.provenance import short_name
from fedtap.results.load import Results, load_results
from fedtap.results.notes import note_request
from fedtap.results.store import Store
from fedtap.results.tables import is_done, read_run
from fedtap.schedule import Schedule


def run(
    scenario: Scenario, out: launch.Location | None, address: str | None, display: Display
) -> Results:
    plan = Planner(display.caching).plan(scenario)
    if division := scenario.source.division:
        display.note(division)
    store, stored = launch.open_output(out, scenario.name)
    inline = scenario.execution.mode == "inline"
    with launch.hardware(address, [plan], display, here=inline) as hardware:
        plan = plan.on(hardware.device)
        stored = set_aside_damaged([plan], stored, store, display)
        launch.explain_fresh_start([plan], stored, store, display)
        note_request(store, {plan.run_id: plan.ingredients})
        if is_done(store, plan.run_id):
            display.note(f"This run is already done in {store.location}.")
            models = (model_file(plan.run_id, member.id) for member in Schedule(scenario).scored)
            if plan.saves_models and (lost := next(filterfalse(store.exists, models), None)):
                display.note(f"It lacks {lost}. To get its models, run it with another --out.")
        elif inline:
            display.note(f"{_headline(plan, scenario.clients)}, in this process.")
            with naming_later_damage(store, display):
                watch(play(plan, store), display)
        else:
            placement, job = place([plan], hardware), Job(plan, store)
            display.note(f"{_headline(plan, scenario.clients)}, in {placement}.")
            if not start.is_private(address):
                name = detached.name_of(job)
                display.note(
                    f"It outlives this command: `fedtap attach {name}`, `fedtap stop {name}`."
                )
            with (
                launch.ray_for(hardware, address, ray_train=plan.pooled),
                naming_later_damage(store, display),
            ):
                output.check_shared(store, everywhere=False)
                watch(detached.follow(detached.submit(job, placement)), display)
    return conclude(plan, store, display)


def watch(events: Iterable[Progress], display: Display) -> None:
    for event in events:
        if event.note:
            display.note(f"{event.note[0].upper()}{event.note[1:]}.")
            continue
        losses = " ".join(f"{task} {loss:.3g}" for task, loss in sorted(event.losses.items()))
        detail = f"loss: {losses}" if losses else "nobody takes part"
        pool = f"  prototypes: {event.prototypes}" if event.prototypes else ""
        display.advance("Round", event.round, event.rounds, detail + pool)


def conclude(plan: Plan, store: Store, display: Display) -> Results:
    """Show the scores, or raise a `RunError` that says why there are none."""
    if not (row := read_run(store, plan.run_id)):
        raise RunError("the run's server ended before the run did. The same command resumes it.")
    if row["status"] == "stopped":
        raise RunError(f"the run was {row['error']}. The same command resumes it.")
    if row["status"] == "failed":
        raise RunError(row["error"])
    results = load_results(store.uri, [plan.run_id])
    display.show(run_table(results), f"Run {plan.run_id} is in {store.location}")
    return results


def _headline(plan: Plan, clients: int) -> str:
    config, method = plan.config, short_name(plan.config["method"]["name"])
    drawn = f", {plan.participants} in a round," * bool(config["clients_per_round"])
    work = f"{method} with {clients} clients{drawn} for {config['rounds']} rounds"
    return f"{config['name']}: {work}, on {plan.device} in {config['train']['precision']}"
