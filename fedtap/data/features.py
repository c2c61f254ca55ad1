"""A frozen encoder's maps of each image, kept in the node's cache for all clients and runs.

An image is known by its pixels, so nothing here can go stale. Each has a file with a checksum.
"""

import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from zlib import crc32

import safetensors.torch
import torch
from filelock import FileLock, Timeout
from torch import Tensor

from fedtap.data.cache import KEEP_UNUSED_SECONDS, directory

PREFIX = "v2-features-"
SPARE_BYTES = 5e9
"""With less free space than this, maps are computed but not kept."""


def recurring(images: Tensor, does: bool = True) -> Tensor:
    """Marks a batch whose very pixels will come again. What is computed from it has no mark."""
    images.recurs = does  # type: ignore[attr-defined]
    return images


def recurs(images: Tensor) -> bool:
    return getattr(images, "recurs", False) and not images.requires_grad


class FeatureCache:
    def __init__(self, name: str, compute: Callable[[Tensor], list[Tensor]]) -> None:
        """`name` stands for all that `compute` depends on, beside its batch of one image."""
        self._folder, self._compute = directory() / f"{PREFIX}{name}", compute
        with suppress(OSError):  # The cache may be read-only.
            self._folder.mkdir(parents=True, exist_ok=True)
            (self._folder / "used").touch()
            for used in directory().glob(f"{PREFIX}*/used"):
                if time.time() - used.stat().st_mtime > KEEP_UNUSED_SECONDS:
                    shutil.rmtree(used.parent)

    def get(self, images: Tensor) -> list[Tensor]:
        """Processes that want the same images at once divide them among themselves."""
        files = [self._file(image) for image in images.cpu()]
        found = list(map(_read, files))
        for waits in (False, True):
            for index in [index for index, maps in enumerate(found) if not maps]:
                with suppress(Timeout):
                    found[index] = self._make(files[index], images[index : index + 1], waits)
        return [torch.cat(level).to(images.device) for level in zip(*found, strict=True)]

    def _file(self, image: Tensor) -> Path:
        name = sha256(repr(image.shape).encode())
        name.update(image.permute(1, 2, 0).contiguous().numpy().data)
        return self._folder / name.hexdigest()[:32]

    def _make(self, file: Path, image: Tensor, waits: bool) -> list[Tensor]:
        maps: list[Tensor] = []
        try:
            with FileLock(file.with_name(f"{file.name[:2]}.lock"), blocking=waits):
                if not (maps := _read(file)):
                    maps = [map_.cpu().contiguous() for map_ in self._compute(image)]
                    _write(file, maps)
        except Timeout:
            raise
        except OSError:  # A cache that cannot be written only costs time.
            pass
        return maps or [map_.cpu() for map_ in self._compute(image)]


def _write(file: Path, maps: list[Tensor]) -> None:
    if shutil.disk_usage(file.parent).free > SPARE_BYTES:
        content = safetensors.torch.save({str(level): map_ for level, map_ in enumerate(maps)})
        file.write_bytes(_checksum(content) + content)


def _read(file: Path) -> list[Tensor]:
    """Empty if the file is missing, unfinished or damaged."""
    try:
        content = file.read_bytes()
    except OSError:
        return []
    if content[:4] != _checksum(content[4:]):
        return []
    maps = safetensors.torch.load(content[4:])
    return [maps[str(level)] for level in range(len(maps))]


def _checksum(content: bytes) -> bytes:
    return crc32(content, 1).to_bytes(4)
