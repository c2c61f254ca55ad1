"""Reads a pickle of plain values and byte arrays, and calls nothing that it names."""

import pickle
from pathlib import Path
from typing import Any

from fedtap.errors import InputError


class Pickled:
    """Stands in for a NumPy array or type, and only keeps the state that it is given."""

    state: Any = ()

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state


def _as_text(text: str, encoding: str) -> str:
    """Python 3 writes bytes in an old protocol as text to be encoded."""
    return text


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if module.partition(".")[0] == "numpy" and name in ("_reconstruct", "ndarray", "dtype"):
            return Pickled
        if (module, name) == ("_codecs", "encode"):
            return _as_text
        raise InputError(f"it asks to run {module}.{name}, which fedtap does not do.")


def load(path: Path) -> dict[str, Any]:
    """Python 2's byte strings come back as text, a character per byte."""
    with path.open("rb") as file:
        content = _Reader(file, encoding="latin-1").load()
    return {text(key): value for key, value in content.items()}


def raw_bytes(array: Pickled) -> bytes:
    """Of an array in C order."""
    *_, is_fortran, raw = array.state
    if is_fortran:
        raise InputError("its array is not in C order.")
    return raw.encode("latin-1") if isinstance(raw, str) else raw


def text(key: str | bytes) -> str:
    return key.decode("latin-1") if isinstance(key, bytes) else key
