"""Within a node, the server reads a large client's weights where they lie.

The memory has no name, so that it goes with the processes, however they end.
"""

import mmap
import os
import weakref
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

SMALLEST_BYTES = 1 << 24
"""Smaller weights travel, so that few files are open."""


@dataclass(frozen=True)
class Loan:
    """Some float32 numbers in another process's memory."""

    file: Path
    name: str
    """Which no other memory has, on any node."""
    where: slice


class Lender:
    def __init__(self) -> None:
        self._files: dict[int, tuple[Path, str]] = {}
        """By the address of their memory."""

    def lendable(self, vector: Tensor) -> Tensor:
        """The same numbers, in memory that another process can map."""
        if self.loan(vector):
            return vector
        descriptor = os.memfd_create(name := f"fedtap-{os.urandom(16).hex()}")
        os.ftruncate(descriptor, vector.nbytes)
        memory = mmap.mmap(descriptor, vector.nbytes)
        moved = torch.frombuffer(memory, dtype=torch.float32).copy_(vector)
        self._files[moved.data_ptr()] = Path(f"/proc/{os.getpid()}/fd/{descriptor}"), name
        weakref.finalize(memory, os.close, descriptor)
        weakref.finalize(memory, self._files.pop, moved.data_ptr())
        return moved

    def loan(self, piece: Tensor) -> Loan | None:
        if not (file := self._files.get(piece.untyped_storage().data_ptr())):
            return None
        first = int(piece.storage_offset())
        return Loan(*file, slice(first, first + len(piece)))


class Borrower:
    def __init__(self) -> None:
        self._mapped: dict[str, Tensor] = {}
        self._earlier: dict[str, Tensor] = {}

    def reaches(self, loan: Loan) -> bool:
        """Not from another node, or from another container."""
        with suppress(OSError):
            return loan.name in str(loan.file.readlink()) and os.access(loan.file, os.R_OK)
        return False

    def read(self, loan: Loan) -> Tensor:
        """Raises an `OSError` if the lender has died."""
        if loan.name not in self._mapped:
            known = self._earlier.get(loan.name)
            self._mapped[loan.name] = self._map(loan) if known is None else known
        return self._mapped[loan.name][loan.where]

    def begin_round(self) -> None:
        """What a whole round has not read is let go."""
        self._earlier, self._mapped = self._mapped, {}

    def _map(self, loan: Loan) -> Tensor:
        with loan.file.open("r+b") as file:
            if not self.reaches(loan):
                raise OSError(f"{loan.file} is no longer a client's memory")
            return torch.frombuffer(mmap.mmap(file.fileno(), 0), dtype=torch.float32)
