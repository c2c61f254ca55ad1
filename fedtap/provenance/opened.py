"""Notes the files that a module reads while Python imports it."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from traceback import walk_stack

_HIDDEN = re.escape(f"{Path.home()}/.")
_NOT_THE_USERS = re.compile(rf"/(proc|sys|dev|etc|usr/share)/|.*/lib\d*/python3[.\d]*/|{_HIDDEN}")
"""What a library may read on its first call, and so in one process but not in another."""
_watchers: list[dict[str, set[Path]]] = []


@contextmanager
def watching() -> Iterator[dict[str, set[Path]]]:
    """Yields the files by the name of the module that reads them."""
    _listen()
    _watchers.append(defaultdict(set))
    try:
        yield _watchers[-1]
    finally:
        _watchers.pop()


@cache
def _listen() -> None:
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple) -> None:
    if event != "open" or not _watchers:
        return
    path, _, flags = arguments
    if isinstance(path, int) or flags & (os.O_WRONLY | os.O_RDWR):
        return
    file = Path(os.fsdecode(path)).resolve()
    bodies = (f.f_globals for f, _ in walk_stack(sys._getframe()) if f.f_code.co_name == "<module>")
    if file.suffix not in (".py", ".pyc") and file.is_file() and (module := next(bodies, None)):
        is_beside = file.parent == Path(module.get("__file__", "")).resolve().parent
        if is_beside or not _NOT_THE_USERS.match(str(file)):
            _watchers[-1][module.get("__name__", "")].add(file)
