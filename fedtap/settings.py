"""The base of every group of settings, and the wording of its errors."""

import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fedtap.errors import InputError, suggest

UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
"""A path as typed, made absolute so that it means the same in every actor."""
Share = Annotated[float, Field(ge=0, le=1)]
Chance = Annotated[float, Field(ge=0, lt=1)]


class Written(str):
    """Text from a file. If it turns out to be a path, it starts from that file's folder."""

    folder: Path


def absolute(path: str | os.PathLike[str], beside: object = None) -> Path:
    """From the folder where it, or the text `beside` it, was written; else from the current one."""
    folder = getattr(beside or path, "folder", Path())
    return (folder / os.path.expanduser(path)).resolve()  # noqa: PTH111 (raises on ~typo)


class Placement:
    """Tags a key, as `Annotated[int, Placement]`, that names or places a run but changes no number.

    Every other key affects the result.
    """


class BadKey(ValueError):
    """Raised by the validator of a group, to blame one key inside it."""

    def __init__(self, key: object, value: object, reason: object) -> None:
        super().__init__(reason)
        self.key, self.value = key, value


class Settings(BaseModel):
    """Frozen and typed; unknown keys, NaN and infinity are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """Validate, or raise an `InputError` with the first wrong key, its value and the cure."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InputError(_describe(error.errors()[0])) from None

    def idle(self) -> dict[str, str]:
        """The keys that do nothing beside this group's other values, each with the reason.

        A key may be dotted. One that starts with a slash is the scenario's: `/train.weight_decay`.
        """
        return {}

    def idle_if(self, cause: str, holds: bool, *keys: str) -> dict[str, str]:
        """For `idle`: these keys, if the value of the key `cause` leaves them nothing to do."""
        reason = f"it does nothing with {cause}={str(getattr(self, cause)).lower()}"
        return dict.fromkeys(keys if holds else (), reason)

    def unset_means(self, scenario: Any) -> dict[str, Any]:
        """What null stands for, by key. That value is stored as null, so both are one run."""
        return {}

    @classmethod
    def _groups(cls) -> dict[str, type["Settings"]]:
        types = {name: field.annotation for name, field in cls.model_fields.items()}
        return {n: t for n, t in types.items() if isinstance(t, type) and issubclass(t, Settings)}

    @classmethod
    def _hint(cls, unknown: str) -> str:
        for name, group in cls._groups().items():
            for key in group.model_fields:
                if key.lower() == unknown.lower():
                    return f"Did you mean {name}.{key}?"
        return suggest(unknown, cls.model_fields)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key, value in values.items():
                if key not in cls.model_fields:
                    raise BadKey(key, value, f"unknown key. {cls._hint(str(key))}")
        return values

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        key = str(info.field_name)
        if isinstance(value, bool) and cls.model_fields[key].annotation not in (
            bool,
            bool | None,
            Any,
        ):
            return f"{value}".lower()  # as text, it fails wherever a number or a group is due
        return _with_absolute_paths(value) if _field_holds_paths(cls, key) else value


@cache
def _field_holds_paths(group: type[BaseModel], key: str) -> bool:
    return _holds_paths(group.model_fields[key].annotation)


def _holds_paths(annotation: Any) -> bool:
    return annotation is Path or any(map(_holds_paths, get_args(annotation)))


def _with_absolute_paths(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_absolute_paths(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_with_absolute_paths, value))
    return absolute(value) if isinstance(value, str | Path) else value


def _describe(error: Mapping[str, Any]) -> str:
    path, value, context = list(error["loc"]), error["input"], error.get("ctx", {})
    reason = str(context.get("error", error["msg"][0].lower() + error["msg"][1:]))
    if isinstance(blamed := context.get("error"), BadKey):
        path, value = [*path, blamed.key], blamed.value
    elif error["type"] == "literal_error":
        reason = f"no such choice. {suggest(value, context['expected'].split(chr(39))[1::2])}"
    elif value is None and error["type"].endswith("_type"):
        return f"{'.'.join(map(str, path))} has no value. Give it one, or remove it."
    elif error["type"] == "string_type":
        reason = "expected text. Put it in quotes"
    elif error["type"] in ("tuple_type", "list_type"):
        reason = "expected a list, in square brackets"
    elif error["type"] in ("model_type", "dict_type"):
        group = ".".join(map(str, path))
        reason = f"this is a group of settings. Set one of them, as {group}.KEY=VALUE"
    elif error["type"] == "missing" and isinstance(path[-1], int):
        return f"{'.'.join(map(str, path[:-1]))}={value}: this list is too short"
    key = ".".join(map(str, path))
    if error["type"] == "missing":
        return f"{key} is missing. Set it in the file, or pass {key}=..."
    while isinstance(value, Mapping) and len(value) == 1 and isinstance(blamed, BadKey):
        ((inner, value),) = value.items()
        key = f"{key}.{inner}"
    return f"{key}={value}: {reason}"
