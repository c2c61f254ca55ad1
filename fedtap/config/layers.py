"""A scenario is a stack of layers: the files that it extends, itself, and the overrides."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fedtap.config.files import find
from fedtap.config.text import Overrides, parse_overrides, read_yaml
from fedtap.errors import InputError, suggest
from fedtap.federation.scenario import CHOSEN_BY_NAME, Scenario, registry_of
from fedtap.registry import split_plugin

Layer = dict[str, Any]
"""Values by dotted key."""


def load_scenario(
    scenario: str | os.PathLike[str] = "quick", overrides: Overrides = ()
) -> Scenario:
    """A bundled scenario or a file, with `key=value` texts or a mapping on top."""
    return resolve([*read_layers(find("scenario", scenario)), flatten(parse_overrides(overrides))])


def read_layers(path: Path, extending: tuple[Path, ...] = ()) -> list[Layer]:
    if path in extending:
        raise InputError(f"{extending[-1]}: extends={path.name} goes round in a circle")
    content = {"name": path.stem} | read_yaml(path)
    base = content.pop("extends", None)
    try:
        below = find("scenario", str(base), path.parent) if base else None
        layer = flatten(content, path.parent)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return [*(read_layers(below, (*extending, path)) if below else []), layer]


def flatten(content: Mapping[Any, Any], folder: Path = Path()) -> Layer:
    """Dotted keys, with paths made absolute from `folder`."""
    layer: Layer = {}
    for key, value in _leaves(content, ""):
        if key in layer:
            raise InputError(f"{key} is set twice, to {layer[key]} and to {value}")
        layer[key] = anchor(key, value, folder)
    return layer


def anchor(key: str, value: Any, folder: Path) -> Any:
    if key == "data.root" and isinstance(value, str | int | os.PathLike):
        return str((folder / Path(str(value)).expanduser()).resolve())
    if key.endswith((".name", ".kind")) and isinstance(value, str):
        location, _ = split_plugin(value)
        if location.endswith(".py"):
            return str((folder / Path(location).expanduser()).resolve()) + value[len(location) :]
    return value


def resolve(layers: Sequence[Layer], rivals: Iterable[Layer] = ()) -> Scenario:
    """Merge and validate. `rivals` are the layers that other trials of a sweep have instead."""
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            _assign(merged, key, value)
    _drop_foreign_keys("data", merged, layers, rivals)
    Scenario.parse(merged | {"method": {}})  # most errors show before a method imports torch
    _drop_foreign_keys("method", merged, layers, rivals)
    return Scenario.parse(merged)


def _leaves(content: Mapping[Any, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in content.items():
        key = f"{prefix}{name}"
        is_task = key.startswith("tasks.") and key.count(".") == 1
        if prefix == "tasks." and "." in str(name):
            raise InputError(f"{key}: the name of a task cannot contain a dot")
        if isinstance(value, Mapping):
            if key == "tasks" or not value:
                yield key, {}
            if prefix == "tasks." and "presence" not in value:
                yield f"{key}.presence", "active"
            yield from _leaves(value, f"{key}.")
        elif is_task and value is None and prefix:
            raise InputError(f"{key} has no state. Write `{name}: active`, or remove the line.")
        else:
            yield f"{key}.presence" if is_task and value is not None else key, value


def _assign(tree: dict[str, Any], key: str, value: Any) -> None:
    *path, last = key.split(".")
    for name in path:
        if not isinstance(tree.get(name), dict):
            tree[name] = {}
        tree = tree[name]
    if path == ["tasks"] and value is None:
        if tree.pop(last, None) is None:
            raise InputError(f"{key}=null: there is no such task. {suggest(last, tree)}")
    elif not isinstance(value, Mapping):
        tree[last] = value
    elif key == "tasks" or not isinstance(tree.get(last), dict):
        tree[last] = {}  # a group with its defaults; a list of tasks replaces the one below it


def _drop_foreign_keys(
    group: str, merged: dict[str, Any], layers: Sequence[Layer], rivals: Iterable[Layer]
) -> None:
    if isinstance(merged.get(group), dict):
        for key in _foreign_keys(group, merged.get("stages") is not None, layers, rivals):
            merged[group].pop(key, None)


def _foreign_keys(
    group: str, staged: bool, layers: Sequence[Layer], rivals: Iterable[Layer]
) -> set[str]:
    """Keys that the chosen method or data set lacks, but that were meant for another.

    That is one named in a lower layer, for the keys set below the choice, or by a rival.
    """
    registry, default = registry_of(group, staged), CHOSEN_BY_NAME[group][1]
    name_key = f"{group}.name"

    def keys_of(names: Iterable[Any]) -> set[str]:
        return {key for name in names for key in registry.options(str(name)).model_fields}

    def set_in(some: Sequence[Layer]) -> set[str]:
        return {k.split(".")[1] for layer in some for k in layer if k.startswith(f"{group}.")}

    naming = [index for index, layer in enumerate(layers) if name_key in layer]
    *earlier, chosen = [default, *(layers[index][name_key] for index in naming)]
    try:
        inherited = keys_of(earlier) - set_in(layers[naming[-1] :]) if naming else set()
        swept = keys_of(layer[name_key] for layer in rivals if name_key in layer)
        return (inherited | swept) - keys_of([chosen])
    except InputError:
        return set()  # validation reports the wrong name
