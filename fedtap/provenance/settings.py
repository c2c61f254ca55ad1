"""The part of a stored config that affects its result. Nothing here imports a plug-in."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import PurePath
from typing import Any, get_args

from fedtap.provenance.modules import digest

Config = dict[str, Any]


def result_settings(config: Config) -> Config:
    """A copy without the keys that only name or place a run, and with plug-ins' short names."""
    config = json.loads(json.dumps(config))  # several times as fast as a deep copy
    for *groups, key in placement_keys():
        group = config
        for name in groups:
            group = group.get(name) or {}
        group.pop(key, None)
    for group, key in plugin_names(config):
        group[key] = short_name(group[key])
    return config


def settings_id(config: Config, named: bool = True) -> str:
    """If not `named`, a plug-in counts by its class alone, whatever its file is called."""
    settings = result_settings(config)
    for group, key in () if named else plugin_names(settings):
        group[key] = ":" + split_plugin(group[key])[1]
    return digest(settings)


class Earlier:
    """Finds the stored rows that have a config's settings, in any precision.

    A key that a row lacks does not count, because a later fedtap may have added it.
    """

    def __init__(self, rows: Iterable[Config]) -> None:
        self._rows: dict[tuple, dict[tuple, list[Config]]] = defaultdict(dict)
        for row in rows:
            leaves = _comparable(json.loads(row["config"]))
            self._rows[tuple(leaves)].setdefault(tuple(leaves.values()), []).append(row)

    def __call__(self, config: Config) -> list[Config]:
        """The oldest comes first."""
        leaves = _comparable(config)
        found = (rows.get(tuple(map(leaves.get, keys)), []) for keys, rows in self._rows.items())
        return sorted((row for rows in found for row in rows), key=lambda row: row["finished"])


def flatten(config: Config) -> dict[str, str]:
    """Text by dotted key. A group's is its members' names, so that a missing member shows.

    Of the top groups only `tasks` has one, since the others gain members as fedtap grows.
    """
    return {
        key: _text(value)
        for key, value in _walk(config)
        if not isinstance(value, dict) or key == "tasks" or "." in key
    }


def is_plugin(name: str) -> bool:
    return ":" in name or name.endswith(".py")


def split_plugin(name: str) -> tuple[str, str]:
    """The module or file, and the class's name if one is given."""
    location, _, class_name = name.rpartition(":")
    return (name, "") if name.endswith(".py") else (location, class_name)


def short_name(name: str) -> str:
    """`good:Mine` for `/home/good.py:Mine` and `package.good:Mine`. A bundled name stays."""
    if not is_plugin(name):
        return name
    location, class_name = split_plugin(name)
    stem = PurePath(location).stem if location.endswith(".py") else location.rpartition(".")[2]
    return f"{stem}:{class_name}" if class_name else stem


def name_keys(config: Config) -> list[tuple[Config, str]]:
    """The groups of the method, the data set, each task and a user's model, each with the key that
    names its class."""
    tasks = [(task, "kind") for task in config.get("tasks", {}).values()]
    model = [(config["model"], "name")] if config.get("model", {}).get("name") else []
    return [(config.get("method", {}), "name"), (config.get("data", {}), "name"), *tasks, *model]


def plugin_names(config: Config) -> list[tuple[Config, str]]:
    return [(group, key) for group, key in name_keys(config) if is_plugin(group.get(key) or "")]


def _comparable(config: Config) -> dict[str, str]:
    settings = result_settings(config)
    del settings["train"]["precision"]
    for group, key in plugin_names(settings):
        group[key], _, class_name = group[key].partition(":")
        group |= {"class": class_name} if class_name else {}  # an old row may not name it
    return {
        key: _text(value)
        for key, value in _walk(settings)
        if not (isinstance(value, dict) and value) or key == "tasks"
    }


def _walk(group: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in group.items():
        yield prefix + name, value
        if isinstance(value, dict):
            yield from _walk(value, f"{prefix}{name}.")


def _text(value: Any) -> str:
    """1 and 1.0 are one value."""
    if isinstance(value, dict):
        return "+".join(sorted(value)) or "none"
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")


@cache
def placement_keys() -> list[tuple[str, ...]]:
    from fedtap.config.scenario import Scenario
    from fedtap.data.files import FileSource  # `import fedtap` does not wait for these
    from fedtap.settings import Placement, Settings

    def tagged(group: type[Settings], *path: str) -> Iterator[tuple[str, ...]]:
        for key, field in group.model_fields.items():
            if Placement in field.metadata:
                yield (*path, key)
            for inner in (field.annotation, *get_args(field.annotation)):
                if isinstance(inner, type) and issubclass(inner, Settings):
                    yield from tagged(inner, *path, key)

    return [*tagged(Scenario), *tagged(FileSource.Options, "data")]
