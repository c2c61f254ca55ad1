"""Finds the damaged files of the runs that a command asks for, so that it makes them again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from fedtap.commands.display import Display
from fedtap.errors import DamagedFile
from fedtap.federation.plan import Plan
from fedtap.federation.saved_model import changed_models
from fedtap.results.store import ASIDE, Store
from fedtap.results.tables import Row, read_tables, run_files, stored_ids


def set_aside_damaged(
    plans: Sequence[Plan], stored: list[Row], store: Store, display: Display
) -> list[Row]:
    """Returns the rows that are left. `stored` already lacks the runs with a damaged table."""
    ended, rows = stored_ids(store), {row["run_id"]: row for row in stored}
    for plan in (plan for plan in plans if plan.run_id in ended):
        models = changed_models(store, plan) if plan.saves_models else []
        paths = [f"{store.location}/{name}" for name in models]
        if plan.run_id not in rows:
            try:
                read_tables(store, plan.run_id)
            except DamagedFile as path:
                paths.append(str(path))
        if paths:
            folder = store.set_aside(plan.run_id, run_files(plan.run_id) + models)
            rows.pop(plan.run_id, None)
            display.note(
                f"{paths[0]} is damaged, edited or missing, so run {plan.run_id} is made again. "
                f"Its old files are now in {folder}."
            )
    return list(rows.values())


@contextmanager
def naming_later_damage(store: Store, display: Display) -> Iterator[None]:
    """A run's server sets a damaged checkpoint aside by itself, wherever it runs."""
    before = set(store.names(ASIDE))
    try:
        yield
    finally:
        for name in sorted(set(store.names(ASIDE)) - before):
            folder = f"{ASIDE}/{name}"
            display.note(
                f"Run {name.rpartition('-')[0]} had a damaged file in {min(store.names(folder))}/, "
                f"which was made afresh. The old files are now in {store.location}/{folder}."
            )
