"""The fingerprint of the code that a computation runs: fedtap's, and the user's."""

import inspect
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from fedtap.errors import InputError
from fedtap.provenance import plugins
from fedtap.provenance.ingredients import Ingredients, subject
from fedtap.provenance.modules import digest, imports, meaning
from fedtap.provenance.settings import is_plugin, split_plugin

PACKAGE = Path(__file__).parents[1]
COMPUTE_NOTHING = (
    *("analysis", "api", "cli", "cluster", "commands", "config.scenario", "errors", "provenance"),
    *("config.settings", "registry", "results", "sweeps"),
    *("federation.checkpoint", "federation.saved_model", "federation.record"),
)
"""The parts of fedtap at which the following of imports stops."""

Part = tuple[str, type]
"""A method, task or data set: its name in the scenario, and its class."""

_AT_IMPORT = {
    ".".join(file.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): (
        file,
        file.stat().st_ctime_ns,
        file.read_bytes(),
    )
    for file in PACKAGE.rglob("[!.]*.py")
}
"""fedtap's modules as they were before Python loaded any of them."""


class Code(NamedTuple):
    fingerprint: str
    """Of the text, wherever it lies."""
    ingredients: Ingredients
    opened: dict[Path, str]
    """The content of the files that the user's modules read as they were imported."""
    roots: tuple[str, ...]
    """The folders from which those modules were imported."""

    def including(self, inputs: Mapping[Any, str]) -> str:
        return digest(self.fingerprint, list(inputs.values()), length=16)


def code_fingerprint(core: str, parts: Sequence[Part]) -> str:
    code = describe(core, parts)
    return code.including(code.opened)


def describe(core: str, parts: Sequence[Part]) -> Code:
    """Covers fedtap's module `core`, these parts, and everything that they import."""
    imported, pieces, users = {core}, [], dict[str, plugins.Module]()
    ingredients = {subject("code", [c.__name__ if is_plugin(n) else n for n, c in parts]): ""}
    for name, cls in parts:
        imported |= {base.__module__ for base in cls.__mro__}
        if not is_plugin(name) and cls.__module__ in _AT_IMPORT:
            pieces.append(digest(cls.__module__, cls.__qualname__))
            continue
        root, modules = _users_code(name, cls)
        for other, module in modules.items():
            imported |= module.imports
            if (first := users.setdefault(other, module)).source != module.source:
                raise InputError(
                    f"two plug-ins of one run import different modules named {other}: "
                    f"{first.file} and {module.file}. Rename one of them."
                )
            own_name = f"{module.file.stem}:{cls.__name__}" if other == root else ""
            ingredients[subject("code", own_name, module.file.resolve())] = meaning(module.source)
        texts = {"" if n == root else n: meaning(module.source) for n, module in modules.items()}
        pieces.append(digest({other: text for other, text in texts.items() if text}))
    own = {n: _own_meaning(n) for n in own_modules(frozenset(imported & _AT_IMPORT.keys()))}
    shared = {name: own.pop(name) for name in own_modules(frozenset({core}))}
    ingredients[subject("code", place="fedtap")] = digest(shared)
    ingredients |= {subject("code", place=name): text for name, text in own.items()}
    opened = {f: then for name in users for f, then in plugins.opened.get(name, {}).items()}
    ingredients |= {subject("code", place=file): then for file, then in opened.items()}
    folders = {str(m.file.parents[bool(m.folders)]) for n, m in users.items() if "." not in n}
    in_order = dict(sorted(opened.items(), key=lambda item: item[1]))
    return Code(digest(pieces, shared, own), ingredients, in_order, tuple(sorted(folders)))


@cache
def own_modules(roots: frozenset[str]) -> list[str]:
    """Those that the roots import, but for the top packages' `__init__`: the lists of names."""
    outside = tuple(f"fedtap.{part}." for part in COMPUTE_NOTHING)
    names, counted = list(roots), []
    for name in names:
        if not f"{name}.".startswith(outside):
            file, _, source = _AT_IMPORT[name]
            is_package = file.name == "__init__.py"
            names += (imports(name, source, is_package) & _AT_IMPORT.keys()) - set(names)
            if not is_package or name.count(".") > 1:
                counted.append(name)
    return counted


def _users_code(name: str, cls: type) -> plugins.Plugin:
    if is_plugin(name):
        return plugins.read(split_plugin(name)[0])
    return plugins.scan(inspect.getfile(cls))


def _own_meaning(name: str) -> str:
    file, changed, source = _AT_IMPORT[name]
    if not file.exists() or (
        file.stat().st_ctime_ns != changed and meaning(file.read_bytes()) != meaning(source)
    ):
        raise InputError(f"{file} has changed since this Python imported fedtap. Start it again.")
    return meaning(source)
