"""`fedtap sweep`."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from fedtap.cluster import output, ray_internals
from fedtap.cluster.placement import Hardware, Placement, most_followers, place
from fedtap.commands import launch
from fedtap.commands.damage import naming_later_damage, set_aside_damaged
from fedtap.commands.display import Display
from fedtap.commands.summary import describe, sweep_table
from fedtap.errors import RunError
from fedtap.federation.plan import Device, Plan
from fedtap.federation.planner import Planner
from fedtap.results.load import Results, load_results
from fedtap.results.notes import begun, note_request
from fedtap.results.store import Store
from fedtap.results.tables import Row
from fedtap.sweeps.best import write_best
from fedtap.sweeps.search import Planning, Search
from fedtap.sweeps.space import Space

FAILURES_SHOWN = 10
GUIDED_WAVES = 4
"""Optuna's points run in at least this many waves, or it would have nothing to learn from."""


def sweep(
    space: Space, out: launch.Location | None, address: str | None, display: Display
) -> Callable[[], Results]:
    """Returns what loads the results, which for a large sweep take much memory."""
    planner = Planner(display.caching).plan
    examples = [planner(scenario) for scenario in space.examples]
    store, stored = launch.open_output(out, space.name)
    shared = 0
    with launch.hardware(address, examples, display) as hardware:
        search = _resume(space, planner, hardware.device, stored, store)
        sound = set_aside_damaged(search.plans, stored, store, display)
        if len(sound) < len(stored):
            search, stored = _resume(space, planner, hardware.device, sound, store), sound
        launch.explain_fresh_start(search.plans, stored, store, display)
        note_request(store, {plan.run_id: plan.ingredients for plan in search.plans})
        if left := search.total - len(search.ended):
            placement = place_trials(search, examples, hardware, left)
            display.note(
                f"{space.name}: {left} of {search.total} runs to do, {placement.runs} at a time on "
                f"{hardware.device.type}, each in {placement}."
            )
            from fedtap.cluster.tuning import carry_out  # importing Tune takes a second

            with (
                launch.ray_for(hardware, address, ray_train=False),
                naming_later_damage(store, display),
            ):
                output.check_shared(store, everywhere=True)
                if space.settings.max_concurrent and ray_internals.is_autoscaling():
                    placement = replace(placement, runs=space.settings.max_concurrent)
                room = most_followers(search.plans + examples, hardware, placement)
                watch = partial(_show_progress, search, display)
                shared = carry_out(search, store, placement, watch, room)
        else:
            display.note(f"All {search.total} runs are already done in {store.location}.")
    _conclude(search, store, shared, display)
    return partial(load_results, store.uri, [plan.run_id for plan in search.plans])


def _resume(
    space: Space, planner: Planning, device: Device, stored: list[Row], store: Store
) -> Search:
    lost = begun(store, [row["run_id"] for row in stored])
    return make_search(space, planner, device, stored + lost)


def make_search(space: Space, planner: Planning, device: Device, stored: list[Row]) -> Search:
    if space.settings.search == "optuna":
        from fedtap.sweeps.guided import GuidedSearch

        return GuidedSearch(space, planner, device, stored)
    return Search(space, planner, device, stored)


def place_trials(search: Search, examples: list[Plan], hardware: Hardware, left: int) -> Placement:
    settings = search.space.settings
    guided = settings.search == "optuna"
    most = settings.max_concurrent or (max(2, search.total // GUIDED_WAVES) if guided else left)
    placement = place(search.plans + examples, hardware, min(most, left))
    lone = placement.workers == 1 and not placement.gpus and not examples[0].execution.workers
    return replace(placement, in_server=lone)


def _show_progress(search: Search, display: Display, unfinished: float, note: str) -> None:
    display.note(note)
    statuses = Counter(row["status"] for row in search.ended)
    parts = [f"{statuses[status]} {status}" for status in ("failed", "stopped") if statuses[status]]
    if best := search.best():
        parts.append(f"best hold-out {search.value(best):.2f}: {describe(best.point)}")
    ended = statuses.total()
    display.advance("Runs", ended + unfinished, search.total, "  ".join(parts), count=ended)


def _conclude(search: Search, store: Store, shared: int, display: Display) -> None:
    statuses = Counter(row["status"] for row in search.ended)
    if search.impossible:
        display.note(f"Impossible points were passed over, such as {search.impossible[0]}")
    counts = ", ".join(f"{count} {status}" for status, count in sorted(statuses.items()))
    display.show(sweep_table(search), f"{counts or 'Nothing'} in {store.location}")
    if shared:
        rounds = sum(plan.config["rounds"] for plan in search.plans)
        display.show(
            f"In {shared} of the sweep's {rounds} rounds ({shared / rounds:.0%}), a run used "
            "another's clients, which had the same past."
        )
    write_best(search, store, display.show)
    failures = [row for row in search.ended if row["status"] == "failed"]
    if failures or len(search.ended) < search.total:
        lines = [f"\n  {row['run_id']}: {row['error'].splitlines()[0]}" for row in failures]
        raise RunError(
            f"of {search.total} runs, {len(failures)} failed and "
            f"{search.total - len(search.ended)} did not end. The `error` column of `runs` has "
            f"each reason; the same command tries them again.{''.join(lines[:FAILURES_SHOWN])}"
        )
