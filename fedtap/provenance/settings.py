"""The part of a stored config that affects its result. Nothing here imports a plug-in."""

from collections.abc import Iterator
from copy import deepcopy
from functools import cache
from pathlib import PurePath
from typing import Any, get_args

from fedtap.registry import is_plugin, split_plugin
from fedtap.settings import Placement, Settings

Config = dict[str, Any]


def result_settings(config: Config) -> Config:
    """A copy without the keys that only name or place a run, and with plug-ins' short names."""
    config = deepcopy(config)
    for *groups, key in _placement_keys():
        group = config
        for name in groups:
            group = group.get(name) or {}
        group.pop(key, None)
    for group, key in plugin_names(config):
        group[key] = short_name(group[key])
    return config


def short_name(name: str) -> str:
    """`good:Mine` for `/home/good.py:Mine` and `package.good:Mine`. A bundled name stays."""
    if not is_plugin(name):
        return name
    location, class_name = split_plugin(name)
    stem = PurePath(location).stem if location.endswith(".py") else location.rpartition(".")[2]
    return f"{stem}:{class_name}" if class_name else stem


def plugin_names(config: Config) -> list[tuple[Config, str]]:
    """Each group of a config that names a plug-in, with the key that does."""
    named = [(config.get("method", {}), "name"), (config.get("data", {}), "name")]
    named += [(task, "kind") for task in config.get("tasks", {}).values()]
    return [(group, key) for group, key in named if is_plugin(group.get(key) or "")]


@cache
def _placement_keys() -> list[tuple[str, ...]]:
    from fedtap.data.files import FileSource
    from fedtap.federation.scenario import Scenario

    return [*_tagged(Scenario), *_tagged(FileSource.Options, "data")]


def _tagged(group: type[Settings], *path: str) -> Iterator[tuple[str, ...]]:
    for key, field in group.model_fields.items():
        if Placement in field.metadata:
            yield (*path, key)
        for inner in (field.annotation, *get_args(field.annotation)):
            if isinstance(inner, type) and issubclass(inner, Settings):
                yield from _tagged(inner, *path, key)
