"""Files made from the results, which people open and edit: the report, the sheet and best.yaml."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import chain, count, islice
from pathlib import PurePosixPath

from fedtap.results.notes import read_note, write_note
from fedtap.results.store import Store

NAMED = 5


@contextmanager
def replacing(
    store: Store, group: str, tell: Callable[[str], None]
) -> Iterator[Callable[[str, bytes], str]]:
    """Gives a function that writes a file and returns its name, which has `-new` if it was taken.

    Afterwards, the group's other files are deleted. Only a file that is as fedtap wrote it is
    ever overwritten or deleted.
    """
    record = f".written/{group}.json"
    before: dict[str, str] = read_note(store, record).get("files", {})
    now: dict[str, str] = {}
    kept: dict[str, str] = {}

    def digest(name: str) -> str | None:
        return sha256(store.read(name)).hexdigest() if store.exists(name) else None

    def write(name: str, content: bytes) -> str:
        new = sha256(content).hexdigest()
        place = next(p for p in _places(name) if digest(p) in (None, new, before.get(p)))
        store.write(place, content)
        now[place] = new
        if place != name:
            kept[name] = f"{name} (the new one is {place})"
        return place

    try:
        yield write
        for name in sorted(before.keys() - now.keys()):
            if ".." not in PurePosixPath(name).parts and digest(name) == before[name]:
                store.delete(name)
            elif store.exists(name):
                kept.setdefault(name, f"{name} (now out of date)")
        before = {}
    finally:
        write_note(store, record, {"files": before | now})
    if kept:
        more = f" and {len(kept) - NAMED} more" if len(kept) > NAMED else ""
        named = ", ".join(islice(kept.values(), NAMED))
        tell(f"Kept, because you may have written or edited them: {named}{more}.")


def _places(name: str) -> Iterator[str]:
    path = PurePosixPath(name)
    for ending in chain(["", "-new"], (f"-new{number}" for number in count(2))):
        yield str(path.with_stem(path.stem + ending))
