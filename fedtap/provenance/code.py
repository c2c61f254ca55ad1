"""The fingerprint of the code that a computation runs: fedtap's, and the user's."""

import inspect
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from fedtap.errors import InputError
from fedtap.provenance import plugins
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


def code_fingerprint(core: str, parts: Sequence[Part]) -> str:
    """Covers fedtap's module `core`, these parts, and everything that they import."""
    roots, pieces, helpers = {core}, [], dict[str, plugins.Module]()
    for name, cls in parts:
        roots |= {base.__module__ for base in cls.__mro__}
        if not is_plugin(name) and cls.__module__ in _AT_IMPORT:
            pieces.append(digest(cls.__module__, cls.__qualname__))
            continue
        root, modules = _users_code(name, cls)
        for other, module in modules.items():
            roots |= module.imports
            if (first := helpers.setdefault(other, module)).source != module.source:
                raise InputError(
                    f"two plug-ins of one run import different modules named {other}: "
                    f"{first.file} and {module.file}. Rename one of them."
                )
        texts = {"" if n == root else n: meaning(module.source) for n, module in modules.items()}
        pieces.append(digest({other: text for other, text in texts.items() if text}))
    own = own_modules(frozenset(roots & _AT_IMPORT.keys()))
    return digest(pieces, {name: _own_meaning(name) for name in own})


def import_roots(parts: Sequence[Part]) -> tuple[str, ...]:
    """The folders from which the user's modules were imported."""
    folders = (
        str(module.file.parents[bool(module.folders)])
        for name, cls in parts
        if is_plugin(name)
        for other, module in _users_code(name, cls).modules.items()
        if "." not in other
    )
    return tuple(sorted(set(folders)))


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
