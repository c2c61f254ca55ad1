"""The files and folders that a plug-in's settings name, and pretrained weights."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from hashlib import file_digest, sha256
from pathlib import Path
from typing import Any, Literal, get_origin

from fedtap.provenance.modules import digest
from fedtap.settings import Placement, Settings


def named_paths(value: object) -> Iterator[Path]:
    """Those that exist, under any key of these settings that is not tagged `Placement`."""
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
        case str() | Path() if str(value).strip("./~"):
            path = os.path.expanduser(value)  # noqa: PTH111 (pathlib raises on ordinary text)
            if os.path.isfile(path) or os.path.isdir(path):  # noqa: PTH112, PTH113
                yield Path(path).resolve()


def stamp(path: Path) -> str:
    """Of the name, size and times of a file, or of each file below a folder."""
    files = sorted(filter(Path.is_file, [path, *path.rglob("*")]))
    stats = {str(file): file.stat() for file in files}
    return digest({name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in stats.items()})


def content(path: Path) -> str:
    """A file counts by its bytes. A folder may be huge, and counts by its stamp."""
    return _bytes(path, stamp(path)) if path.is_file() else stamp(path)


def weights_digest(networks: Sequence[Any]) -> str:
    """Of their parameters and buffers, such as batch-norm statistics; empty without networks."""
    total = sha256()
    for network in networks:
        for tensor in network.state_dict().values():
            total.update(tensor.contiguous().numpy().data)
    return total.hexdigest()[:16] if networks else ""


@cache
def _bytes(path: Path, stamp: str) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
