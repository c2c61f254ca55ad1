"""Runs' settings as a table of text, with a column per dotted key."""

import json
from collections.abc import Iterator
from typing import Any

import pandas as pd

_TASKS = r"tasks(\..*\.label)?|.*\.kind"
SUBJECTS = {
    "code_fingerprint": rf"(method|data)\.name|{_TASKS}",
    "data_fingerprint": rf"data\.(?!holdout$|alpha$|augment\b).*|{_TASKS}|(.*\.)?drift\.classes",
    "weights_fingerprint": r"(model|stages\.convnet)\.(encoder|pretrained)",
}
"""For each fingerprint, the keys that say what it is a fingerprint of."""


def leaves(group: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A group's own value is its members' names, so that a missing one shows as a difference.

    That spares the top groups other than `tasks`, whose members change with fedtap's version.
    """
    if prefix == "tasks." or prefix.count(".") > 1:
        yield prefix[:-1], "+".join(sorted(group)) or "none"
    for name, value in group.items():
        if isinstance(value, dict):
            yield from leaves(value, f"{prefix}{name}.")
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
