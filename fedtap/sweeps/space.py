"""A tune space: its points, and the scenario at each."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, combinations, product, takewhile
from typing import Any

from fedtap.config import layers
from fedtap.config.files import find
from fedtap.config.idle import Resolved, value_at
from fedtap.config.scenario import CHOSEN_BY_NAME, Scenario
from fedtap.config.text import Overrides, parse_overrides, read_yaml
from fedtap.errors import InputError
from fedtap.members import members
from fedtap.provenance.settings import placement_keys
from fedtap.seeding import generator
from fedtap.sweeps.axes import narrow, read_axes, read_cases
from fedtap.sweeps.settings import Range, SpaceSettings

DRAWS_TRIED = 500
"""Of a random or guided search, in looking for a point at which a key acts."""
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
        self._check_keys_act()
        self._check_comparable()

    def scenario(self, point: Point) -> Scenario:
        return self._resolve(point).scenario

    def seeded(self, point: Point) -> tuple[Point, list[Scenario]]:
        """The point's scenario with each seed, and those of its keys that act there.

        The others are idle, or only another method or data set has them.
        """
        resolved, seeds = self._resolve(point), self.settings.seeds
        acting = {key: value for key, value in point.items() if not _why_idle(resolved, key)}
        return acting, [resolved.scenario.model_copy(update={"seed": seed}) for seed in seeds]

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

    def first(self) -> Point:
        """The point with each key's first value; one-at-a-time starts from the scenario's own."""
        if self.settings.search == "one-at-a-time":
            return {}
        return {key: _ends(axis)[0] for key, axis in self.settings.space.items()}

    def _stack(self, point: Point) -> list[layers.Layer]:
        return [*self._layers, layers.flatten(point) | {"seed": self.settings.seeds[0]}]

    def _resolve(self, point: Point) -> Resolved:
        return layers.resolve(self._stack(point), self._rivals)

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
        values = [value_at(self._resolve(start).typed, key) for start in starts]
        return axis.model_copy(update={"whole": axis.whole or int in map(type, values)})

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

    def _check_keys_act(self) -> None:
        """A key that the user set or swept must act at some point, and a case's in that case."""
        settings = self.settings
        for case, grid in zip(settings.cases, settings.grids, strict=False):
            self._refuse_idle(_crossed(grid), case, {})
        stack = self._stack(next(self.points(), self.first()))
        fixed = layers.unheeded(layers.resolve(stack, self._rivals), stack, self._rivals)
        draws = chain(self._corners(), map(self.draw, range(DRAWS_TRIED)))
        fixed = {key: refusal for key, refusal in fixed.items() if key not in stack[-1]}
        self._refuse_idle(draws if settings.is_sampled else self.points(), self.axes, fixed)

    def _refuse_idle(
        self, points: Iterable[Point], swept: Collection[str], fixed: dict[str, str]
    ) -> None:
        """`fixed` has a refusal for each key, not swept, that is idle at the first point."""
        refusals = dict.fromkeys(swept, "") | fixed
        for point in takewhile(lambda _: refusals, points):
            with suppress(InputError):  # values that clash are reported elsewhere
                resolved = self._resolve(point)
                for key in refusals.keys() & {*point, *fixed}:
                    if not (reason := _why_idle(resolved, key)):
                        del refusals[key]
                    elif key not in fixed:
                        refusals[key] = (
                            f"{key} does nothing where it is swept: {reason}. Remove it."
                        )
        for refusal in filter(None, refusals.values()):
            raise InputError(refusal)

    def _check_comparable(self) -> None:
        placing = map(".".join, placement_keys())
        for key in (key for key in placing if key != "data.root"):  # folders differ in content
            if len({value_at(scenario, key) for scenario in self.examples}) > 1:
                raise InputError(f"{key} cannot be swept: it only names or places a run. Set it.")
        if self.settings.asha:
            schedules = {rungs(scenario) for scenario in self.examples}
            if len(schedules) > 1 or not any(schedules):
                raise InputError(
                    "asha=true: all trials need the same evaluations between the last task's "
                    "joining and the end. Lower eval.every, and sweep neither it nor the timeline."
                )


def _crossed(grid: Mapping[str, Any]) -> Iterator[Point]:
    return (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))


def _why_idle(resolved: Resolved, key: str) -> str | None:
    group, name = [*key.split("."), ""][:2]
    if group in CHOSEN_BY_NAME and name:
        chosen = getattr(resolved.scenario, group)
        if name not in type(chosen).model_fields:
            return f"{chosen.name} has no such key"
    return resolved.reason(key)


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
    fixed = layers.flatten(groups["set"])
    axes = read_axes(groups["space"])
    cases = read_cases(content.pop("cases", None))
    keys = {"set": set(fixed), "space": set(axes), "cases": set().union(*cases)}
    for one, other in combinations(keys, 2):
        if both := keys[one] & keys[other]:
            raise InputError(f"{path}: {min(both)} is under both `{one}` and `{other}`. Keep one.")
    if not content.get("scenario", "quick"):
        raise InputError(f"{path}: `scenario` is empty. Give a bundled name or a YAML file.")
    content["scenario"] = str(find("scenario", str(content.get("scenario", "quick")), path.parent))

    for key, value in parse_overrides(overrides).items():
        if key.startswith("space."):
            more = read_axes({key.removeprefix("space."): value})
            axes, cases = axes | more, narrow(cases, more)
        elif key == "space" and isinstance(value, Mapping):
            axes = read_axes(value)
            cases = narrow(cases, axes)
        elif key == "cases":
            cases = read_cases(value)
            axes = {name: a for name, a in axes.items() if not any(name in c for c in cases)}
        elif key in SpaceSettings.model_fields and key != "set":
            content[key] = value
        else:
            more = layers.flatten(value if key == "set" else {key.removeprefix("set."): value})
            fixed = {name: v for name, v in fixed.items() if name not in more} | more
            more |= {name.removesuffix(".presence"): v for name, v in more.items()}
            axes = {name: axis for name, axis in axes.items() if name not in more}
            cases = narrow(cases, {name: [value] for name, value in more.items()})
    groups = {"set": fixed, "space": axes, "cases": cases}
    return Space(path.stem, SpaceSettings.parse(content | groups))


def rungs(scenario: Scenario) -> tuple[int, ...]:
    """The rounds at which ASHA may compare trials: evaluations once the last client has joined."""
    joined, every = max(member.first for member in members(scenario)), scenario.eval.every
    return tuple(r for r in range(joined, scenario.rounds) if every and r % every == 0)
