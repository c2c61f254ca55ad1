"""A scenario is a stack of layers: the files that it extends, itself, and the overrides."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from fedtap.config.files import bundled, find
from fedtap.config.idle import Resolved, settle, value_at
from fedtap.config.kinds import options_of
from fedtap.config.scenario import CHOSEN_BY_NAME, Scenario
from fedtap.config.text import Overrides, parse_overrides, read_yaml
from fedtap.config.tree import assign, remove
from fedtap.errors import InputError
from fedtap.methods.settings import MethodSettings
from fedtap.models.settings import LOCAL_ENCODER
from fedtap.provenance.settings import split_plugin
from fedtap.settings import absolute
from fedtap.tasks import TASKS

SPAN = re.compile(r"(tasks\.[^.]+\.clients\.)(\d{1,6})[-–](\d{1,6})((?:\..*)?)")
Layer = dict[str, Any]
"""Values by dotted key."""


class Inherited(Layer):
    """A bundled scenario, or one that fedtap stored. The user asked for none of its keys."""


def load_scenario(
    scenario: str | os.PathLike[str] = "quick", overrides: Overrides = ()
) -> Scenario:
    """A bundled scenario or a file, with `key=value` texts or a mapping on top."""
    layers = [*read_layers(find("scenario", scenario)), flatten(parse_overrides(overrides))]
    resolved = resolve(layers)
    for refusal in unheeded(resolved, layers).values():
        raise InputError(refusal)
    return resolved.scenario


def read_layers(path: Path, extending: tuple[Path, ...] = ()) -> list[Layer]:
    if path in extending:
        raise InputError(f"{extending[-1]}: extends={path.name} goes round in a circle")
    content = read_yaml(path)
    is_stored = (
        content.keys() | {"stages", "server", "clients_per_round"} == Scenario.model_fields.keys()
    )
    base = content.pop("extends", None)
    try:
        below = find("scenario", str(base), path.parent) if base else None
        layer = flatten({"name": path.stem} | content)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if is_stored:
        layer = _without_defaults(layer)
    # A run's `config` may hold idle keys. `best.yaml`, which people edit, has a comment first.
    is_config = is_stored and not path.read_text("utf-8-sig").startswith("#")
    if is_config or path in bundled("scenario").values():
        layer = Inherited(layer)
    return [*(read_layers(below, (*extending, path)) if below else []), layer]


def _without_defaults(layer: Layer) -> Layer:
    """A stored config spells them out, but a higher layer may choose a class that has others."""

    def scenario(layer: Layer) -> Scenario | None:
        with suppress(InputError):
            return Scenario.parse(_merged([layer]))
        return None

    if not (whole := scenario(layer)):
        return layer
    for key in [key for key in layer if key.startswith(("method.", "data.", "train."))]:
        if scenario(rest := {k: value for k, value in layer.items() if k != key}) == whole:
            layer = rest
    defaults = {}
    for name in whole.tasks:
        with suppress(InputError):  # making the task reports it
            for key, field in TASKS.options(whole.kind_of(name)).model_fields.items():
                defaults[f"tasks.{name}.{'options.' * (key != 'weight')}{key}"] = field.default
    return {key: value for key, value in layer.items() if (key, value) not in defaults.items()}


def flatten(content: Mapping[Any, Any]) -> Layer:
    """Dotted keys. A list of tasks comes first, so that it erases no key beside it."""
    layer: Layer = {}
    for key, value in _leaves(content, ""):
        if key in layer:
            raise InputError(f"{key} is set twice, to {layer[key]} and to {value}")
        layer[key] = anchor(key, value)
    return dict(sorted(_without_spans(layer).items(), key=lambda item: item[0] != "tasks"))


def _without_spans(layer: Layer) -> Layer:
    """`clients.2-5` stands for those four positions. A narrower span wins over a wider one."""
    spans = [span for key in layer if (span := SPAN.fullmatch(key))]
    spelt: Layer = {}
    for span in sorted(spans, key=lambda span: int(span[2]) - int(span[3])):
        if not (positions := range(int(span[2]), int(span[3]) + 1)):
            raise InputError(f"{span[0]}: write the smaller position first")
        value = layer.pop(span[0])
        spelt |= {f"{span[1]}{at}{span[4]}": value for at in positions}
    return layer | {key: value for key, value in spelt.items() if key not in layer}


def anchor(key: str, value: Any) -> Any:
    """Makes a path absolute where a name could stand instead. `Settings` does so for the rest."""
    if not isinstance(value, str):
        return value
    if key.endswith((".name", ".kind")) and (location := split_plugin(value)[0]).endswith(".py"):
        return f"{absolute(location, value)}{value.removeprefix(location)}"
    if key.endswith(".encoder") and value.startswith(LOCAL_ENCODER):
        return f"{LOCAL_ENCODER}{absolute(value.removeprefix(LOCAL_ENCODER), value)}"
    if key == "method.text_model" and (value.startswith((".", "~")) or absolute(value).is_dir()):
        return str(absolute(value))
    return value


def resolve(layers: Sequence[Layer], rivals: Iterable[Layer] = ()) -> Resolved:
    """Merge and validate. `rivals` are the layers that other trials of a sweep have instead."""
    merged = _merged(layers)
    _drop_foreign_keys("data", merged, layers, rivals)
    outline = Scenario.parse(merged | {"method": MethodSettings()})  # before torch is imported
    if outline.data.partition == "sites" and not outline.stages:
        _name_sites(outline, merged)
    _drop_foreign_keys("method", merged, layers, rivals)
    return settle(merged)


def _name_sites(scenario: Scenario, merged: dict[str, Any]) -> None:
    """A task that lists no names goes to every site that has its labels."""
    source: Any = scenario.source
    for name, task in scenario.tasks.items():
        if not task.names:
            assign(merged, f"tasks.{name}.names", source.sites_with(scenario.label_of(name)))


def unheeded(
    resolved: Resolved, layers: Sequence[Layer], rivals: Iterable[Layer] = ()
) -> dict[str, str]:
    """A refusal for each idle key that the user set, unless a higher layer made it idle."""
    origins = {key: index for index, layer in enumerate(layers) for key in layer}
    root = {key: layers[origins[key]][key] for key in origins.keys() & {"data.root"}}

    def acts_in(key: str, lower: Sequence[Layer]) -> bool:
        """Layers that make no scenario yet, even with the data's folder, get the benefit."""
        for stack in (lower, [*lower, root]):
            with suppress(InputError):
                return not resolve(stack, rivals).reason(key)
        return True

    return {
        key: f"{key}={layers[index][key]}: {reason}. Remove it."
        for key, index in origins.items()
        if (reason := resolved.reason(key)) and not isinstance(layers[index], Inherited)
        if value_at(resolved.typed, key) != value_at(resolved.scenario, key)
        if not any(acts_in(key, layers[:top]) for top in range(index + 1, len(layers)))
    }


def _merged(layers: Sequence[Layer]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in layers:
        for key, value in layer.items():
            assign(merged, key, value)
    return merged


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


def _drop_foreign_keys(
    group: str, merged: dict[str, Any], layers: Sequence[Layer], rivals: Iterable[Layer]
) -> None:
    """Those that the chosen method or data set lacks, but that were meant for another.

    That is one named in a lower layer, for the keys set below the choice, or by a rival.
    """
    staged, name_key = merged.get("stages") is not None, f"{group}.name"
    sources = [layer["data.name"] for layer in layers if "data.name" in layer]
    data = str([CHOSEN_BY_NAME["data"], *sources][-1])

    def keys_of(names: Iterable[Any]) -> set[str]:
        classes = (options_of(group, str(name), staged, data) for name in names)
        return {key for options in classes for key in options.model_fields}

    naming = [index for index, layer in enumerate(layers) if name_key in layer]
    *earlier, chosen = [CHOSEN_BY_NAME[group], *(layers[index][name_key] for index in naming)]
    since = layers[max(naming, default=0) :]
    typed = {key.split(".")[1] for layer in since for key in layer if key.startswith(f"{group}.")}
    with suppress(InputError):  # validation reports a wrong name
        swept = keys_of(layer[name_key] for layer in rivals if name_key in layer)
        for key in (keys_of(earlier) - typed | swept) - keys_of([chosen]):
            remove(merged, f"{group}.{key}")
