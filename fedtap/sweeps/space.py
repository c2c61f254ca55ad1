"""A tune space: its points, and the scenario at each."""

import os
from collections.abc import Iterator, Mapping
from itertools import combinations, product
from pathlib import Path
from typing import Any

from fedtap.config import layers
from fedtap.config.files import find
from fedtap.config.text import Overrides, parse_overrides, read_yaml
from fedtap.errors import InputError
from fedtap.federation.scenario import CHOSEN_BY_NAME, Scenario
from fedtap.federation.timeline import members
from fedtap.seeding import generator
from fedtap.sweeps.axes import narrow, read_axes, read_cases
from fedtap.sweeps.settings import Range, SpaceSettings

Point = dict[str, Any]
"""A value for each of some swept keys."""


class Space:
    def __init__(self, name: str, settings: SpaceSettings) -> None:
        self.name, self.settings = name, settings
        self._layers = [*layers.read_layers(find("scenario", settings.scenario)), settings.set]
        self._rivals = [
            {key: name}
            for key in ("method.name", "data.name")
            if isinstance(names := settings.axes.get(key), list)
            for name in names
        ]
        self.axes = {key: self._typed(key, axis) for key, axis in settings.axes.items()}
        corners = self.points() if settings.cases else self._corners()
        self.examples = [self.scenario(point) for point in corners]
        """Between them these hold every listed value and each end of every range."""
        self._check_holdout()
        self._check_cases()
        self._check_comparable()

    def scenario(self, point: Point, seed: int | None = None) -> Scenario:
        seed = self.settings.seeds[0] if seed is None else seed
        return layers.resolve([*self._layers, layers.flatten(point), {"seed": seed}], self._rivals)

    def points(self) -> Iterator[Point]:
        """All of them, except under Optuna, which chooses as it goes."""
        if self.settings.search == "grid":
            for grid in self.settings.grids:
                yield from _crossed(grid)
        elif self.settings.search == "one-at-a-time":
            yield {}
            yield from ({key: value} for key, axis in self.axes.items() for value in _ends(axis))
        elif self.settings.search == "random":
            yield from map(self.draw, range(self.settings.samples or 0))

    def draw(self, index: int) -> Point:
        """A key's draws do not depend on the other keys, nor on `samples`."""
        point = {}
        for key, axis in self.axes.items():
            rng = generator(self.settings.search_seed, key, index)
            point[key] = (
                axis.draw(rng) if isinstance(axis, Range) else axis[rng.integers(len(axis))]
            )
        return point

    def uses(self, config: Mapping[str, Any], key: str) -> bool:
        """False for a key that only another of the swept methods or data sets has."""
        group, _, rest = key.partition(".")
        return not (group in CHOSEN_BY_NAME and rest) or rest.partition(".")[0] in config[group]

    def first(self) -> Point:
        """The point with each key's first value; one-at-a-time starts from the scenario's own."""
        if self.settings.search == "one-at-a-time":
            return {}
        return {key: _ends(axis)[0] for key, axis in self.settings.space.items()}

    def _corners(self) -> Iterator[Point]:
        """Every value of every key, with each of the methods."""
        for rival in self._rivals or [{}]:
            start = self.first() | rival
            yield start
            yield from (start | {key: v} for key, axis in self.axes.items() for v in _ends(axis))

    def _typed(self, key: str, axis: list[Any] | Range) -> list[Any] | Range:
        """A range is of integers if its key is."""
        if not isinstance(axis, Range):
            return axis
        starts = [self.first() | rival for rival in self._rivals or [{}]]
        values = [_value_at(self.scenario(start).model_dump(), key) for start in starts]
        return axis.model_copy(update={"whole": any(type(value) is int for value in values)})

    def _check_holdout(self) -> None:
        methods = [scenario.method.name for scenario in self.examples]
        chooses = (
            self.settings.search == "optuna"
            or self.settings.asha
            or self.settings.space.keys() - {"method.name"}
            or (self.settings.cases and len(methods) > len(set(methods)))
        )
        if chooses and any(scenario.data.holdout == 0 for scenario in self.examples):
            raise InputError(
                "data.holdout=0: a search chooses by holdout_score, never by the test score. "
                "Set data.holdout=0.1."
            )

    def _check_cases(self) -> None:
        for case, grid in zip(self.settings.cases, self.settings.grids, strict=False):
            configs = [self.scenario(point).model_dump() for point in _crossed(grid)]
            for key in case:
                if not any(self.uses(config, key) for config in configs):
                    raise InputError(f"cases: {key} does nothing in the case {case}. Remove it.")

    def _check_comparable(self) -> None:
        for key in ("mode", "workers", "gpus_per_client"):
            if len({getattr(scenario.execution, key) for scenario in self.examples}) > 1:
                raise InputError(f"execution.{key} cannot be swept: all trials share one placement")
        if self.settings.asha:
            schedules = {rungs(scenario) for scenario in self.examples}
            if len(schedules) > 1 or not any(schedules):
                raise InputError(
                    "asha=true: all trials need the same evaluations between the last task's "
                    "joining and the end. Lower eval.every, and sweep neither it nor the timeline."
                )


def _crossed(grid: Mapping[str, Any]) -> Iterator[Point]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def _value_at(config: Mapping[str, Any], key: str) -> Any:
    """The value of a dotted key, or None where the scenario has no such key."""
    value: Any = config
    for name in key.split("."):
        value = value.get(name) if isinstance(value, Mapping) else None
    return value


def _ends(axis: list[Any] | Range) -> list[Any]:
    return [axis.low, axis.high] if isinstance(axis, Range) else axis


def load_space(space: str | os.PathLike[str], overrides: Overrides = ()) -> Space:
    """An override sets a key of the space file, or else fixes a key of the scenario."""
    path = find("tune space", space)
    content = read_yaml(path)
    groups = {name: content.pop(name, None) or {} for name in ("set", "space")}
    for name, group in groups.items():
        if not isinstance(group, dict):
            raise InputError(f"{path}: {name}={group}: expected lines of `key: value`")
    fixed = layers.flatten(groups["set"], path.parent)
    axes = read_axes(groups["space"], path.parent)
    cases = read_cases(content.pop("cases", None), path.parent)
    keys = {"set": set(fixed), "space": set(axes), "cases": set().union(*cases)}
    for one, other in combinations(keys, 2):
        if both := keys[one] & keys[other]:
            raise InputError(f"{path}: {min(both)} is under both `{one}` and `{other}`. Keep one.")
    if not content.get("scenario", "quick"):
        raise InputError(f"{path}: `scenario` is empty. Give a bundled name or a YAML file.")
    content["scenario"] = str(find("scenario", str(content.get("scenario", "quick")), path.parent))

    for key, value in parse_overrides(overrides).items():
        if key.startswith("space."):
            more = read_axes({key.removeprefix("space."): value}, Path())
            axes, cases = axes | more, narrow(cases, more)
        elif key == "space" and isinstance(value, Mapping):
            axes = read_axes(value, Path())
            cases = narrow(cases, axes)
        elif key == "cases":
            cases = read_cases(value, Path())
            axes = {name: a for name, a in axes.items() if not any(name in c for c in cases)}
        elif key in SpaceSettings.model_fields and key != "set":
            content[key] = value
        else:
            more = layers.flatten(value if key == "set" else {key.removeprefix("set."): value})
            fixed = {name: v for name, v in fixed.items() if name not in more} | more
            axes = {name: axis for name, axis in axes.items() if name not in more}
            cases = narrow(cases, {name: [value] for name, value in more.items()})
    groups = {"set": fixed, "space": axes, "cases": cases}
    return Space(path.stem, SpaceSettings.parse(content | groups))


def rungs(scenario: Scenario) -> tuple[int, ...]:
    """The rounds at which ASHA may compare trials: evaluations once the last client has joined."""
    joined, every = max(member.first for member in members(scenario)), scenario.eval.every
    return tuple(r for r in range(joined, scenario.rounds) if every and r % every == 0)
