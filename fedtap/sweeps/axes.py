"""Reads the values that a tune space gives its keys, under `space` and under `cases`."""

from collections.abc import Mapping
from typing import Any

from fedtap.config import layers
from fedtap.errors import InputError
from fedtap.sweeps.settings import Range

Axes = dict[str, Any]
"""By dotted key, and not yet validated."""
METHOD = "method.name"


def read_axes(content: Mapping[str, Any], prefix: str = "") -> Axes:
    axes: Axes = {}
    for name, axis in content.items():
        key = f"{prefix}{name}"
        if isinstance(axis, Mapping) and axis and not _is_range(axis):
            more = read_axes(axis, f"{key}.")
        elif isinstance(axis, list | tuple):
            more = {key: [layers.anchor(key, value) for value in axis]}
        else:
            more = {key: axis}
        if twice := axes.keys() & more.keys():
            raise InputError(f"{min(twice)} is swept twice. Keep one.")
        axes |= more
    return axes


def _is_range(axis: Any) -> bool:
    return isinstance(axis, Mapping) and bool(axis.keys() & Range.model_fields.keys())


def read_cases(content: Any) -> list[Axes]:
    cases = content or []
    if not (isinstance(cases, list | tuple) and all(isinstance(c, Mapping) for c in cases)):
        raise InputError(f"cases={content}: expected lines of `- {{key: value, key: [values]}}`")
    return [_read_case(dict(case)) for case in cases]


def _read_case(case: Axes) -> Axes:
    """A single value stands for a list of one. A scenario's `tasks` are a single value."""
    if isinstance(case.get("tasks"), Mapping):
        case["tasks"] = [case["tasks"]]
    return {
        key: axis if isinstance(axis, list) or _is_range(axis) else [layers.anchor(key, axis)]
        for key, axis in read_axes(case).items()
    }


def narrow(cases: list[Axes], given: Axes) -> list[Axes]:
    """The cases without these keys. Given methods keep their own cases, and only those."""
    if isinstance(given.get(METHOD), list) and cases and all(METHOD in case for case in cases):
        for name in given[METHOD]:
            if not any(name in case[METHOD] for case in cases):
                raise InputError(f"{METHOD}={name}: no case of this space names it. Add one.")
        cases = [c | {METHOD: [n for n in c[METHOD] if n in given[METHOD]]} for c in cases]
        cases = [case for case in cases if case[METHOD]]
        given = {key: axis for key, axis in given.items() if key != METHOD}
    return [{key: axis for key, axis in case.items() if key not in given} for case in cases]
