"""Short hashes of all that decides what a source decodes: its options, its code and its files."""

import dis
import hashlib
import inspect
import json
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import CodeType, FunctionType

import numpy as np

from fedtap.data.settings import DataSettings
from fedtap.data.source import Source
from fedtap.errors import InputError

_HERE = Path(__file__).parent
_RUN_AFTER_THE_CACHE = {
    "augment",
    "colour",
    "crops",
    "curriculum",
    "drift",
    "framing",
    "partition",
    "shard",
    "transfer",
}


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]


def of_options(source: Source) -> str:
    unused = set(DataSettings.model_fields) - ({"size"} if source.depends_on_size else set())
    options = source.options.model_dump(mode="json", exclude=unused)
    return digest(source.options.name, type(source).__qualname__, options)


def of_files(source: Source, samples: Sequence[str], field: str) -> str:
    stamp = hashlib.sha256()
    for sample in samples:
        for path in source.files(sample, [field]):
            try:
                stat = path.stat()
            except OSError as error:
                raise InputError(
                    f"{path}: {error.strerror}. Sample {sample} needs it for {field}; "
                    "restore the file or take the sample out of its split."
                ) from error
            stamp.update(repr((path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return stamp.hexdigest()


def of_code(source: Source) -> str:
    """Covers this package and, for a user's class, its module or package and its loaded code.

    The loaded code stands in where there is no file, as in a notebook, and tells a module that
    was edited after its import from one imported after the edit.
    """
    files = {path for path in _HERE.rglob("*.py") if path.stem not in _RUN_AFTER_THE_CACHE}
    files |= {_HERE.parent / "seeding.py", _HERE.parent / "tasks" / "label.py"}
    loaded: list[str] = []
    for cls in type(source).__mro__:
        if cls.__module__.partition(".")[0] not in {"fedtap", *sys.stdlib_module_names}:
            files.update(_module_files(cls.__module__))
            loaded.extend(_describe(cls, cls.__module__))
    contents = (hashlib.sha256(path.read_bytes()).hexdigest() for path in files if path.is_file())
    return digest(type(source).__module__, sorted(contents), loaded)


def _module_files(name: str) -> Iterator[Path]:
    """A module's whole package or, outside one, its file and the neighbours it imports from."""
    package = getattr(sys.modules.get(name.partition(".")[0]), "__file__", None)
    if package and Path(package).name == "__init__.py":
        yield from Path(package).parent.rglob("*.py")
    elif own := getattr(sys.modules.get(name), "__file__", None):
        yield Path(own)
        for value in list(vars(sys.modules[name]).values()):
            other = getattr(inspect.getmodule(value), "__file__", None)
            if other and Path(other).parent == Path(own).parent:
                yield Path(other)


def _describe(value: object, module: str, parents: tuple[int, ...] = ()) -> Iterator[str]:
    """Bytecode and constants, following the names that a module's functions and classes use."""
    children: Sequence[object] = ()
    match value:
        case None | str() | bytes() | int() | float() | Path():
            yield repr(value)
        case set() | frozenset():
            yield from sorted("".join(_describe(item, module, parents)) for item in value)
        case np.ndarray():
            yield hashlib.sha256(value.tobytes()).hexdigest()
        case tuple():
            children = value
        case _ if id(value) in parents:
            return
        case list():
            children = value
        case dict():
            children = list(value.items())
        case CodeType():
            children = (value.co_code, value.co_names, value.co_consts)
        case property():
            children = (value.fget,)
        case staticmethod() | classmethod():
            children = (value.__func__,)
        case FunctionType() if value.__module__ == module:
            used = [value.__globals__.get(name) for name in _globals(value.__code__)]
            enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
            children = (value.__code__, value.__defaults__, *used, *enclosed)
        case type() if value.__module__ == module and not issubclass(value, DataSettings):
            members = sorted(vars(value).items())
            children = [m for m in members if not m[0].startswith("__") or callable(m[1])]
        case _:
            return
    for child in children:
        yield from _describe(child, module, (*parents, id(value)))


def _globals(code: CodeType) -> Iterator[str]:
    yield from (step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _globals(constant)
