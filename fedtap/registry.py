"""Finds a method, task or data set by name, importing only the one that is asked for."""

from dataclasses import dataclass
from functools import cache
from pkgutil import resolve_name
from types import ModuleType
from typing import Generic, TypeVar

from fedtap.errors import InputError, suggest
from fedtap.provenance import plugins
from fedtap.provenance.settings import is_plugin, split_plugin
from fedtap.settings import Settings

T = TypeVar("T")
_bundled_class = cache(resolve_name)


@dataclass(frozen=True)
class Registry(Generic[T]):
    """A name is bundled, or a plug-in: `module:Class`, `file.py:Class` or `file.py`."""

    noun: str
    base: str
    """The class that every entry extends, as `module:Class`."""
    bundled: dict[str, str]
    """Name → `module:Class`, or several forms of it joined by ` or `."""

    def forms(self, name: str) -> list[type[T]]:
        if name in self.bundled:
            return list(map(_bundled_class, self.bundled[name].split(" or ")))
        return [self._plugin(name)]

    def __getitem__(self, name: str) -> type[T]:
        return self.forms(name)[0]

    def options(self, name: str) -> type[Settings]:
        """An edit takes effect here, as settings are read, and never in the middle of a run."""
        plugins.refresh()
        return self[name].Options  # type: ignore[attr-defined]

    def _plugin(self, name: str) -> type[T]:
        if not is_plugin(name):
            raise InputError(f"there is no such {self.noun}. {suggest(name, self.bundled)}")
        location, class_name = split_plugin(name)
        module, base = _import(location), resolve_name(self.base)
        found = {
            key: value
            for key, value in vars(module).items()
            if isinstance(value, type) and issubclass(value, base)
            if key == class_name or value.__module__ == module.__name__
        }
        if not found:
            raise InputError(f"{location} defines no subclass of {self.base.replace(':', '.')}")
        only, *others = found.values()
        if not others and class_name in ("", only.__name__):
            return only
        if class_name not in found:
            raise InputError(f"name a class, as {location}:Class. {suggest(class_name, found)}")
        return found[class_name]


def _import(location: str) -> ModuleType:
    if location == "__main__":
        raise InputError("actors cannot import __main__; move the class to a file of its own")
    try:
        return plugins.load(location)
    except Exception as error:
        raise InputError(f"{location} cannot be imported: {error!r}") from error
