"""Runs' settings as a table of text, with a column per dotted key."""

import json
import re
from collections.abc import Iterator
from typing import Any

import pandas as pd

FILES = "files"
"""A column with the paths among a plug-in's options, whose content counts as code."""
_PATH = re.compile(r"(method|tasks\..*\.options)\.(?!name=)[^=]*=.*(/|\.[a-zA-Z]).*")
_TASKS = r"tasks(\..*\.label)?|.*\.kind"
SUBJECTS = {
    "code_fingerprint": rf"(method|data)\.name|{_TASKS}|{FILES}",
    "data_fingerprint": rf"data\.(?!holdout$|alpha$|augment\b).*|{_TASKS}|(.*\.)?drift\.classes",
    "weights_fingerprint": r"(model|stages\.convnet)\.(encoder|pretrained)|data\.size",
}
"""For each fingerprint, the keys that say what it is a fingerprint of."""


def flatten(config: dict[str, Any]) -> dict[str, str]:
    values = dict(_leaves(config))
    return values | {FILES: " ".join(filter(_PATH.fullmatch, map("=".join, values.items())))}


def _leaves(group: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A group's own value is its members' names, so that a missing one shows as a difference.

    Of the top groups only `tasks` has one, since the others gain members as fedtap grows.
    """
    if prefix == "tasks." or prefix.count(".") > 1:
        yield prefix[:-1], "+".join(sorted(group)) or "none"
    for name, value in group.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, _text(value)


def matching(table: pd.DataFrame, pattern: str) -> list[str]:
    return list(table.filter(regex=f"^(?:{pattern})$"))


def groups(table: pd.DataFrame, sort: bool = False) -> pd.Series:
    """A number for each distinct row."""
    columns = [column for _, column in table.items()]
    if not columns:
        return pd.Series(0, table.index)
    return table.groupby(columns, dropna=False, sort=sort).ngroup()


def _text(value: Any) -> str:
    """1 and 1.0 are one value."""
    return value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
