"""Nested settings, before validation, reached by dotted keys."""

from collections.abc import Mapping
from typing import Any

from fedtap.errors import InputError, suggest


def assign(tree: dict[str, Any], key: str, value: Any) -> None:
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


def remove(tree: Any, key: str) -> bool:
    """Whether the key was there."""
    name, _, rest = key.partition(".")
    if not isinstance(tree, dict) or name not in tree:
        return False
    if rest:
        return remove(tree[name], rest)
    del tree[name]
    return True


def within(key: str, group: str) -> bool:
    return f"{key}.".startswith(f"{group}.")
