"""One field of every sample in one file: the raw arrays, a JSON index, and the index's length."""

import json
import mmap
import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

if sys.platform != "win32":  # Windows itself refuses to delete a mapped file.
    import fcntl

_LENGTH_BYTES = 8


class Column:
    """A mapped file. `remove_unless_open` spares it while any view of it is alive."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_SH)  # The map inherits the lock.
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        start = len(mapped) - _LENGTH_BYTES - int.from_bytes(mapped[-_LENGTH_BYTES:])
        self.name = path.stem
        self.index: dict[str, Any] = json.loads(mapped[max(start, 0) : -_LENGTH_BYTES])
        values = np.frombuffer(memoryview(mapped)[:start], self.index["dtype"])
        self.pixels = values.reshape(self.index["pixels"], *self.index["channels"])
        with suppress(OSError):
            os.utime(path)  # Records the last use, where the cache is writable.


def finish(file: BinaryIO, index: dict[str, Any]) -> None:
    """Append the index to a file of arrays, and see both onto the disk."""
    encoded = json.dumps(index).encode()
    file.write(encoded + len(encoded).to_bytes(_LENGTH_BYTES))
    file.flush()
    os.fsync(file.fileno())


def remove_unless_open(path: Path) -> None:
    with suppress(OSError):
        if sys.platform != "win32":
            with path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink()
