"""What a line of a split list means: an id, a photo's path, or that and the paths of its labels."""

import re
from collections.abc import Container
from pathlib import Path

from fedtap.data.decode import READABLE
from fedtap.data.files import sample_id
from fedtap.data.pattern import Pattern

_COLUMN = re.compile(
    rf"""["']?(.+?(?:{"|".join(map(re.escape, READABLE))}))["']?(?:[\s,;]+|$)""", re.IGNORECASE
)
"""It ends at an extension and not at a space, which a file's name may hold."""


def named(
    line: str, photos: Pattern, keys: Container[str], root: Path
) -> tuple[str | None, list[str]]:
    """The key of the line's photo, if that is among `keys`, and the line's other paths."""
    if (key := sample_id(line)) in keys:
        return key, []
    first, *others = _COLUMN.findall(line) or [line]
    return (key if (key := sample_id(first)) in keys else key_of(first, photos, keys, root)), others


def key_of(path: str, pattern: Pattern, keys: Container[str], root: Path) -> str | None:
    """A path may start in a folder of the pattern, or above the root on its author's machine.

    Once it names a file below the root, it is shortened no further, since it means that file.
    """
    parts, folders = sample_id(path).split("/"), pattern.folder.split("/")
    written = path.replace("\\", "/").removeprefix("./").split("/")
    there = (start for start in range(len(parts)) if root.joinpath(*written[start:]).is_file())
    last = 0 if pattern.key("/".join(parts)) in keys else next(there, len(parts) - 1)
    shortened = ("/".join(parts[start:]) for start in range(last + 1))
    lengthened = ("/".join(folders[:end] + parts) for end in range(1, len(folders)))
    for stems in (shortened, lengthened):
        for stem in stems:
            if (key := pattern.key(stem)) and key in keys:
                return key
    return None
