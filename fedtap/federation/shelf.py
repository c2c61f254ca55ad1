"""The states of clients that wait for their next round: the latest in memory, the rest on disk."""

import tempfile
from collections import defaultdict
from io import BytesIO
from typing import IO, Any

import torch

from fedtap.data import cache
from fedtap.errors import RunError
from fedtap.federation.tree import tensors_in

MEMORY_BYTES = 1 << 28
BLOCK = 1 << 12


class Shelf:
    """Its file has no name, so that it goes with the process, however that ends."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[Any, int]] = {}
        self._bytes, self._end = 0, 0
        self._spilled: dict[int, tuple[int, int]] = {}
        """The offset and the length of each state in the file."""
        self._free: dict[int, list[int]] = defaultdict(list)
        """Offsets, by the number of blocks there."""
        self._file: IO[bytes] | None = None

    def __contains__(self, id: int) -> bool:
        return id in self._held or id in self._spilled

    def get(self, id: int) -> Any:
        """None if it is not here."""
        if id not in self._spilled:
            return self._held.get(id, [None])[0]
        assert self._file
        offset, length = self._spilled[id]
        self._file.seek(offset)
        return torch.load(BytesIO(self._file.read(length)), weights_only=True)

    def put(self, id: int, state: Any) -> None:
        self.discard(id)
        self._held[id] = state, (size := sum(tensor.nbytes for tensor in tensors_in(state)))
        self._bytes += size
        while self._bytes > MEMORY_BYTES:
            self._spill(next(iter(self._held)))

    def discard(self, id: int) -> None:
        self._bytes -= self._held.pop(id, (None, 0))[1]
        if place := self._spilled.pop(id, None):
            self._free[_blocks(place[1])].append(place[0])

    def _spill(self, id: int) -> None:
        torch.save(self.get(id), content := BytesIO())
        self.discard(id)
        if not (free := self._free[blocks := _blocks(content.tell())]):
            free.append(self._end)
            self._end += blocks * BLOCK
        self._spilled[id] = free.pop(), content.tell()
        try:
            # Beside the cached data, since the temporary folder often lies in memory.
            self._file = self._file or tempfile.TemporaryFile(dir=cache.directory())  # noqa: SIM115
            self._file.seek(self._spilled[id][0])
            self._file.write(content.getbuffer())
            self._file.flush()
        except OSError as error:
            raise RunError(
                f"cannot keep the waiting clients in {cache.directory()}: {error.strerror}. "
                "Set FEDTAP_CACHE to a writable folder with enough free space."
            ) from error


def _blocks(length: int) -> int:
    return -(-length // BLOCK)
