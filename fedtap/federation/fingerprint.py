"""Short hashes of what a result depends on."""

import ast
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path

from fedtap.data import SOURCES
from fedtap.federation.scenario import Scenario
from fedtap.registry import Registry, is_plugin
from fedtap.tasks import TASKS

PACKAGE = Path(__file__).parents[1]
TRAINING_CODE = ("data", "federation", "methods", "models", "tasks")


def digest(pieces: Iterable[str]) -> str:
    return sha256("\0".join(pieces).encode()).hexdigest()[:16]


def plugins(scenario: Scenario) -> list[type]:
    """The user's classes that this scenario names."""
    named: list[tuple[Registry, str]] = [
        (scenario.methods, scenario.method.name),
        (SOURCES, scenario.data.name),
    ]
    named += [(TASKS, task.kind) for task in scenario.tasks.values() if task.kind]
    return [registry[name] for registry, name in named if is_plugin(name)]


def import_root(plugin: type) -> Path:
    """The folder from which the plug-in, and the helper modules beside it, are imported."""
    module = sys.modules[plugin.__module__]
    file = Path(str(module.__file__)).resolve()
    return file.parents[module.__name__.count(".") + (file.name == "__init__.py")]


def code(scenario: Scenario) -> str:
    """The source of fedtap's training code and of the scenario's plug-ins."""
    pieces = [_own_code()]
    for plugin in plugins(scenario):
        file = Path(str(sys.modules[plugin.__module__].__file__)).resolve()
        pieces += _sources(plugin.__module__, file, import_root(plugin), set())
    return digest(pieces)


@cache
def _own_code() -> str:
    files = [file for name in TRAINING_CODE for file in sorted((PACKAGE / name).rglob("*.py"))]
    return digest(file.read_text("utf-8") for file in [PACKAGE / "seeding.py", *files])


def _sources(name: str, file: Path, root: Path, seen: set[Path]) -> Iterator[str]:
    """Hashes of a module, and of those that it imports from the same folder or package.

    They are found on disk, since one that a function imports may or may not be loaded yet.
    """
    seen.add(file)
    source, imports = _read(name, file)
    yield source
    for other in imports:
        top, path = other.partition(".")[0], root.joinpath(*other.split("."))
        installed = "site-packages" in root.parts and top != name.partition(".")[0]
        if top != PACKAGE.name and not installed:
            for found in (path / "__init__.py", path.with_suffix(".py")):
                if found.is_file() and found not in seen:
                    yield from _sources(other, found, root, seen)


@cache
def _read(name: str, file: Path) -> tuple[str, list[str]]:
    """A module's hash, and every name that its import statements may load.

    As first seen, because that is what this process goes on running after an edit.
    """
    source, names = file.read_bytes(), [name]
    package = name if file.name == "__init__.py" else name.rpartition(".")[0]
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            base = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{base}.{alias.name}" for alias in node.names]
    loaded = [step for each in names for step in accumulate(each.split("."), "{}.{}".format)]
    return sha256(source).hexdigest(), loaded
