"""Short hashes of what a result depends on."""

import ast
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from importlib.util import resolve_name
from pathlib import Path

from fedtap.data import SOURCES
from fedtap.federation.scenario import Scenario
from fedtap.methods import METHODS
from fedtap.registry import Registry, is_plugin
from fedtap.tasks import TASKS

PACKAGE = Path(__file__).parents[1]
TRAINING_CODE = ("data", "federation", "methods", "models", "tasks")


def digest(pieces: Iterable[str]) -> str:
    return sha256("\0".join(pieces).encode()).hexdigest()[:16]


def plugins(scenario: Scenario) -> list[type]:
    """The user's classes that this scenario names."""
    named: list[tuple[Registry, str]] = [
        (METHODS, scenario.method.name),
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
        pieces += map(_source, _modules(plugin.__module__, import_root(plugin), set()))
    return digest(pieces)


@cache
def _own_code() -> str:
    files = [file for name in TRAINING_CODE for file in sorted((PACKAGE / name).rglob("*.py"))]
    return digest(file.read_text("utf-8") for file in [PACKAGE / "seeding.py", *files])


@cache
def _source(module: str) -> str:
    """As first seen, because that is what this process goes on running after an edit."""
    return sha256(Path(str(sys.modules[module].__file__)).read_bytes()).hexdigest()


def _modules(name: str, root: Path, seen: set[str]) -> Iterator[str]:
    """A module, and those that it imports from the same folder or package."""
    seen.add(name)
    yield name
    for other in _imported_modules(name):
        top = root / other.partition(".")[0]
        file = Path(getattr(sys.modules.get(other), "__file__", None) or "").resolve()
        beside = file == top.with_suffix(".py") or file.is_relative_to(top)
        installed = "site-packages" in root.parts and top.name != name.partition(".")[0]
        if beside and not installed and top != PACKAGE and other not in seen:
            yield from _modules(other, root, seen)


@cache
def _imported_modules(name: str) -> list[str]:
    """Every name that the module's import statements may refer to."""
    module, found = sys.modules[name], []
    for node in ast.walk(ast.parse(Path(str(module.__file__)).read_bytes())):
        if isinstance(node, ast.Import):
            found += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            base = resolve_name("." * node.level + (node.module or ""), module.__package__)
            found += [base, *(f"{base}.{alias.name}" for alias in node.names)]
    return found
