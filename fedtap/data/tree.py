"""A bounded look at all that a folder holds, which may be anything."""

import os
import unicodedata
from collections import deque
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from fedtap.data.files import is_litter

MOST_ENTRIES = 200_000


def files(root: Path, depth: int = 8, skip: Container[str] = ()) -> list[str]:
    """Sorted paths of up to `depth` parts. The folders in `skip` end in a slash."""
    found, folders, seen = [], deque([""]), 0
    while folders and seen < MOST_ENTRIES:
        folder = folders.popleft()
        with suppress(OSError), os.scandir(root / folder) as entries:
            for entry in entries:
                seen, path = seen + 1, folder + entry.name
                if is_litter(entry.name):
                    continue
                if not entry.is_dir():
                    found.append(unicodedata.normalize("NFC", path))
                elif path.count("/") + 1 < depth and f"{path}/" not in skip:
                    folders.append(f"{path}/")
    return sorted(found)
