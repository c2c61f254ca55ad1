"""Finds scenario and tune space files: bundled ones by name, and the user's by path."""

import os
from pathlib import Path

from fedtap.errors import InputError, suggest

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the two folders inside the package; in a checkout they lie beside it.
_ROOT = _PACKAGE if (_PACKAGE / "scenarios").is_dir() else _PACKAGE.parent
FOLDERS = {"scenario": _ROOT / "scenarios", "tune space": _ROOT / "tune_spaces"}


def bundled(kind: str) -> dict[str, Path]:
    return {path.stem: path for path in sorted(FOLDERS[kind].glob("*.yaml"), key=lambda p: p.stem)}


def find(kind: str, name: str | os.PathLike[str], folder: Path = Path()) -> Path:
    """A relative path starts from `folder`."""
    known, name = bundled(kind), os.fspath(name)
    if name in known:
        return known[name]
    path = (folder / Path(name).expanduser()).resolve()
    if path.is_file():
        return path
    for other in FOLDERS:
        if name in bundled(other):
            command = "run" if other == "scenario" else "sweep"
            raise InputError(f"{name} is a {other}, not a {kind}. Use `fedtap {command} {name}`.")
    raise InputError(f"{name}: no such file, and no bundled {kind}. {suggest(path.stem, known)}")


def summary(path: Path) -> str:
    """A file's first comment line."""
    return path.read_text("utf-8").partition("\n")[0].removeprefix("# ")
