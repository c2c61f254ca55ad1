"""Finds all of the user's code behind a plug-in, and makes Python run exactly that text."""

import sys
import sysconfig
from collections.abc import Collection, Iterable, Sequence
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from pkgutil import iter_modules
from types import CodeType, ModuleType
from typing import NamedTuple

from fedtap.provenance.modules import digest, imports
from fedtap.provenance.opened import watching

NEVER_THE_USERS = {"__main__", "fedtap", "numpy", "torch"}
STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))


class Module(NamedTuple):
    file: Path
    source: bytes
    folders: tuple[Path, ...]
    """Of a package."""
    imports: frozenset[str] = frozenset()
    """The user's modules, and names in fedtap."""


class Plugin(NamedTuple):
    name: str
    modules: dict[str, Module]
    """Its own, and all of the user's that it may import."""


_read: dict[str, Plugin] = {}
_pinned: dict[str, Module] = {}
"""What importing each name runs, whatever has happened to its file since."""
_unloaded: set[str] = set()
opened: dict[str, dict[Path, str]] = {}
"""The content of the files that each module read as it was imported."""


def refresh() -> None:
    """From here on, plug-ins are what their files say now."""
    _read.clear()


def read(location: str) -> Plugin:
    """A module or a `file.py`, as it was at the first look after `refresh`."""
    if location not in _read:
        path, plugin = list(sys.path), scan(location)
        _import(plugin, {name for name in plugin.modules if _read_other_content(name)})
        _read[location] = plugin if sys.path == path else scan(location)
    return _read[location]


def load(location: str) -> ModuleType:
    return _import(read(location))


def scan(location: str) -> Plugin:
    """Follows imports on disk, since those inside functions may not have run yet."""
    found: dict[str, Module | None] = {}
    root, beside = location, []
    if location.endswith(".py"):
        file = Path(location).expanduser().resolve()
        root, beside = f"fedtap_plugin_{digest(str(file))}", [file.parent]
        found[root] = Module(file, file.read_bytes(), ())
    if (folder := str(beside[0]) if beside else "") not in sys.path:
        sys.path.append(folder)

    def find(name: str) -> Module | None:
        if name not in found:
            parent, _, last = name.rpartition(".")
            if not parent:
                found[name] = _top_level(name, beside, name == root.partition(".")[0])
            else:
                found[name] = (package := find(parent)) and _look_in(package.folders, last)
        return found[name]

    modules, waiting = {}, [root]
    for name in waiting:
        if name not in modules and (module := find(name)):
            names = set(imports(name, module.source, bool(module.folders)))
            for start in [other[:-1] for other in names if other.endswith("*")]:
                package = find(start[:-1]) if start else None
                folders = package.folders if package else () if start else [module.file.parent]
                names |= {each.name for each in iter_modules(map(str, folders), start)}
            kept = {other for other in names if other.startswith("fedtap.") or find(other)}
            modules[name] = module._replace(imports=frozenset(kept))
            waiting += kept
    return Plugin(root, modules)


def _top_level(name: str, beside: Sequence[Path], is_plugin: bool) -> Module | None:
    """A library comes first, then a module beside the plug-in, then one on the path."""
    if name in NEVER_THE_USERS or name == "*":
        return None
    finders = [finder for finder in sys.meta_path if finder is not _Finder]
    if not (spec := next(filter(None, (each.find_spec(name, None) for each in finders)), None)):
        return _look_in(beside, name)
    folders = tuple(map(Path, spec.submodule_search_locations or ()))
    for place in folders or [Path(spec.origin or "")]:
        if {"site-packages", "dist-packages"} & set(place.parts):
            if not is_plugin:
                return None
        elif place.is_relative_to(STANDARD_LIBRARY):
            return None
    if spec.origin not in ("built-in", "frozen") and (near := _look_in(beside, name)):
        return near
    if not spec.origin:
        return _look_in([folder.parent for folder in folders], name)
    file = Path(spec.origin)
    return (
        Module(file, file.read_bytes(), folders) if file.suffix == ".py" and file.exists() else None
    )


def _look_in(folders: Iterable[Path], name: str) -> Module | None:
    places = [folder / name for folder in folders]
    for place in places:
        for file, inside in ((place / "__init__.py", (place,)), (Path(f"{place}.py"), ())):
            if file.is_file():
                return Module(file, file.read_bytes(), inside)
    portions = tuple(place for place in places if any(place.rglob("*.py")))
    return Module(portions[0] / "__init__.py", b"", portions) if portions else None


def _import(plugin: Plugin, outdated: Collection[str] = ()) -> ModuleType:
    """First unloads each module that is `outdated` or runs other text, and all that import it."""
    stale = [
        n for n, module in plugin.modules.items() if n in outdated or not _is_current(n, module)
    ]
    _pinned.update(plugin.modules)
    for name in stale:
        _unloaded.add(name)
        opened.pop(name, None)
        parent, _, last = name.rpartition(".")
        old, package = sys.modules.pop(name, None), sys.modules.get(parent)
        if old and getattr(package, last, None) is old:
            delattr(package, last)
        users = [other for other, module in _pinned.items() if name in module.imports]
        inside = [other for other in list(sys.modules) if other.startswith(f"{name}.")]
        stale += {*users, *inside} - set(stale)
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
    with watching() as files:
        try:
            return import_module(plugin.name)
        finally:  # the helpers of a plug-in that fails stay loaded
            for name in files.keys() & _pinned.keys():
                opened[name] = {file: _content(file) for file in files[name]}


def _read_other_content(name: str) -> bool:
    return any(_content(file) != then for file, then in opened.get(name, {}).items())


def _content(file: Path) -> str:
    from fedtap.provenance.files import content  # `import fedtap` does not wait for pydantic

    return content(file)


def _is_current(name: str, module: Module) -> bool:
    if _pinned.get(name, module) != module:
        return False
    if not (spec := getattr(sys.modules.get(name), "__spec__", None)):
        return name not in sys.modules
    if spec.origin is None and not module.file.exists():  # a package without an __init__.py
        return list(map(Path, spec.submodule_search_locations or ())) == list(module.folders)
    if spec.loader_state is None and not module.imports & _unloaded and _is_unedited(spec, module):
        spec.loader_state = module
    return spec.loader_state == module


def _is_unedited(spec: ModuleSpec, module: Module) -> bool:
    """Whether a module that was imported without `_Finder` ran this very text."""
    if spec.origin != str(module.file) or module.file.stat().st_ctime >= _process_start():
        return False
    loader = SourceFileLoader(spec.name, spec.origin)  # which may have read a stale .pyc file
    return loader.get_code(spec.name) == loader.source_to_code(module.source, spec.origin)


@cache
def _process_start() -> float:
    import psutil

    return psutil.Process().create_time()


class _Finder(SourceFileLoader):
    """Serves the pinned modules, and never a .pyc file. `importlib.reload` passes it by."""

    @classmethod
    def find_spec(cls, name: str, path: object, target: object = None) -> ModuleSpec | None:
        if target or not (module := _pinned.get(name)):
            return None
        spec = spec_from_file_location(name, module.file, loader=cls(name, str(module.file)))
        assert spec
        spec.submodule_search_locations = [*map(str, module.folders)] or None
        spec.loader_state = module
        return spec

    def get_code(self, name: str) -> CodeType:
        return self.source_to_code(_pinned[name].source, self.path)
