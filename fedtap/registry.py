"""Finds a method, task or data set by name, importing only the one that is asked for."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Generic, TypeVar

from fedtap.errors import InputError, suggest

T = TypeVar("T")


@dataclass(frozen=True)
class Registry(Generic[T]):
    noun: str
    bundled: dict[str, str]
    """Name → `module:Class`."""

    def __getitem__(self, name: str) -> type[T]:
        if name not in self.bundled:
            raise InputError(f"there is no such {self.noun}. {suggest(name, self.bundled)}")
        return resolve_name(self.bundled[name])
