"""Gives one computation one scenario: idle keys are reset, and needless values become null."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from fedtap.config.scenario import Scenario
from fedtap.config.tree import assign, remove, within
from fedtap.errors import InputError
from fedtap.settings import Settings
from fedtap.tasks import TASKS


class Resolved(NamedTuple):
    scenario: Scenario
    typed: Scenario
    """Before any key was reset."""
    idle: dict[str, str]
    """Why each idle key or group does nothing."""

    def reason(self, key: str) -> str | None:
        """None if the key acts."""
        return next((why for idle, why in self.idle.items() if within(key, idle)), None)


def settle(tree: dict[str, Any]) -> Resolved:
    """Changes `tree`. A pass makes one kind of change: two keys may each be spare, but not both."""
    scenario = typed = _parse(tree)
    idle: dict[str, str] = {}
    nulled: set[str] = set()
    while True:
        groups = dict(_groups(scenario, ""))
        meanings = {
            prefix + key: meaning
            for prefix, group in groups.items()
            for key, meaning in group.unset_means(scenario).items()
        }
        needless = {key for key in meanings.keys() - nulled if _holds(groups, key, meanings[key])}
        nulled |= needless
        for key in sorted(needless, reverse=True):  # a group after its keys
            assign(tree, key, None)
        if not needless:
            idle |= _idle(groups)
            if not sum(remove(tree, key) for key in idle):
                return Resolved(scenario, typed, idle)
        scenario = _parse(tree)


def idle_keys(scenario: Scenario) -> list[str]:
    return sorted(_idle(dict(_groups(scenario, ""))))


def value_at(scenario: Scenario, key: str) -> Any:
    """The value of a dotted key, or None where the scenario has no such key."""
    groups = dict(_groups(scenario, ""))
    prefix = max((p for p in groups if key.startswith(p)), key=len)
    value: Any = groups[prefix]
    for name in key.removeprefix(prefix).split("."):
        members = dict(value) if isinstance(value, Settings | Mapping) else {}
        value = {str(own): member for own, member in members.items()}.get(name)
    return value


def _parse(tree: dict[str, Any]) -> Scenario:
    """A task's options are typed by its plug-in, which also makes their paths absolute."""
    scenario = Scenario.parse(tree)
    for prefix, group in _groups(scenario, ""):
        if prefix.startswith("tasks.") and prefix.split(".")[2:] == ["options", ""]:
            options = scenario.tasks[prefix.split(".")[1]].options
            options |= group.model_dump(mode="json", exclude_unset=True)
    return scenario


def _groups(value: Any, prefix: str) -> Iterator[tuple[str, Settings]]:
    """Every group of settings, with what its dotted keys start with."""
    if isinstance(value, Settings):
        yield prefix, value
    if isinstance(value, Settings | Mapping):
        for name, member in dict(value).items():
            yield from _groups(member, f"{prefix}{name}.")
    if isinstance(value, Scenario):
        for name, task in value.tasks.items():
            if task.kind:
                with suppress(InputError):  # making the task reports it
                    options = TASKS.options(task.kind).parse(task.options)
                    yield from _groups(options, f"tasks.{name}.options.")


def _idle(groups: dict[str, Settings]) -> dict[str, str]:
    return {
        key[1:] if key.startswith("/") else prefix + key: reason
        for prefix, group in groups.items()
        for key, reason in group.idle().items()
    }


def _holds(groups: dict[str, Settings], key: str, value: Any) -> bool:
    name = key.rpartition(".")[2]
    return value is not None and getattr(groups[key.removesuffix(name)], name) == value
