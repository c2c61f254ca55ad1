"""One field of every sample in one file: the raw arrays, a JSON index, its length, and a CRC-32.

An empty `.checked` file beside it records when the checksum last matched.
"""

import json
import mmap
import os
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO
from zlib import crc32

import numpy as np

if sys.platform != "win32":  # Windows itself refuses to delete a mapped file.
    import fcntl

TRUST_SECONDS = 3600

_LENGTH = slice(-12, -4)
_SOUND = crc32(bytes(4))
"""The CRC-32 of any bytes that are followed by their own, in little-endian order."""


class Column:
    """A mapped file. `remove_unless_open` spares it while any view of it is alive.

    A damaged one raises `ValueError`. `trusting` skips the reading that this takes, if the file
    was checked within `TRUST_SECONDS` and not written since.
    """

    def __init__(self, path: Path, trusting: bool = False) -> None:
        with path.open("rb") as file:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_SH)  # The map inherits the lock.
            stale = max(os.fstat(file.fileno()).st_ctime, time.time() - TRUST_SECONDS)
            if not (trusting and last_checked(path) > stale):
                _check(file, path)
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        start = _LENGTH.start - int.from_bytes(mapped[_LENGTH])
        self.name = path.stem
        self.index: dict[str, Any] = json.loads(mapped[start : _LENGTH.start])
        values = np.frombuffer(memoryview(mapped)[:start], self.index["dtype"])
        self.pixels = values.reshape(-1, *self.index["channels"])


def finish(file: BinaryIO, index: dict[str, Any], checksum: int) -> None:
    """Complete a file of arrays whose CRC-32 is `checksum`, and see it onto the disk."""
    encoded = json.dumps(index).encode()
    tail = encoded + len(encoded).to_bytes(8)
    file.write(tail + crc32(tail, checksum).to_bytes(4, "little"))
    file.flush()
    os.fsync(file.fileno())


def last_checked(path: Path) -> float:
    with suppress(OSError):
        return path.with_suffix(".checked").stat().st_mtime
    return 0


def remove_unless_open(path: Path) -> None:
    with suppress(OSError):
        if sys.platform != "win32":
            with path.open("r+b") as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        path.unlink()
        path.with_suffix(".checked").unlink()


def _check(file: BinaryIO, path: Path) -> None:
    checksum, record = 0, path.with_suffix(".checked")
    while piece := file.read(1 << 20):
        checksum = crc32(piece, checksum)
    with suppress(OSError):  # The cache may be read-only.
        record.touch() if checksum == _SOUND else record.unlink()
    if checksum != _SOUND:
        raise ValueError(f"{path} is damaged")
