"""The files and folders that a plug-in's settings name, and pretrained weights."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, Literal, get_origin

from fedtap.provenance.modules import digest
from fedtap.settings import Placement, Settings

MOST_BYTES_READ = 2**28
"""Of a folder. In a larger one, a file counts by its size and by when it was written."""
_LIKE_A_PATH = re.compile(r"/|\.[a-zA-Z]\w*$")


def named_paths(value: object) -> Iterator[Path]:
    """Those that exist, under any key of these settings that is not tagged `Placement`.

    Text is a path only if it looks like one, with a slash or an extension.
    """
    match value:
        case Settings():
            for key, field in type(value).model_fields.items():
                is_choice = key == "name" or get_origin(field.annotation) is Literal
                if not is_choice and Placement not in field.metadata:
                    yield from named_paths(getattr(value, key))
        case Mapping():
            yield from named_paths(list(value.values()))
        case list() | tuple():
            for item in value:
                yield from named_paths(item)
        case str() if _LIKE_A_PATH.search(value):
            yield from named_paths(Path(value))
        case Path() if str(value).strip("./~"):
            path = os.path.expanduser(value)  # noqa: PTH111 (pathlib raises on ordinary text)
            if os.path.isfile(path) or os.path.isdir(path):  # noqa: PTH112, PTH113
                yield Path(path).resolve()


def stamp(path: Path) -> str:
    """Of the name, size and times of a file, or of each file below a folder."""
    stats = {str(file): file.stat() for file in _files(path)}
    return digest({name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()})


def content(path: Path) -> str:
    """Of the bytes of a file, or of each file below a folder."""
    stats = {file: file.stat() for file in _files(path)}
    if path.is_dir() and sum(stat.st_size for stat in stats.values()) > MOST_BYTES_READ:
        return digest({str(file): (s.st_size, s.st_mtime_ns) for file, s in stats.items()})
    return digest({str(file.relative_to(path)): _bytes(file, stamp(file)) for file in stats})


def weights_digest(networks: Sequence[Any]) -> str:
    """Of their parameters and buffers, such as batch-norm statistics; empty without networks."""
    total = sha256()
    for network in networks:
        for tensor in network.state_dict().values():
            total.update(tensor.cpu().contiguous().numpy().data)
    return total.hexdigest()[:16] if networks else ""


def _files(path: Path) -> list[Path]:
    return sorted(filter(Path.is_file, [path, *path.rglob("*")]))


@cache
def _bytes(path: Path, stamp: str) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
