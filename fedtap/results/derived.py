"""Files made from the results, which people open and edit: the report, the sheet and best.yaml."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from hashlib import sha256
from itertools import chain, count, islice
from pathlib import PurePosixPath

from fedtap.results.notes import read_note, write_note
from fedtap.results.store import Store

NAMED = 5


@contextmanager
def replacing(
    store: Store,
    group: str,
    tell: Callable[[str], None],
    earlier: Iterable[str] = (),
    spares: Callable[[bytes], bool] = lambda content: False,
) -> Iterator[Callable[[str, bytes], str]]:
    """Gives a function that writes a file and returns its name, which has `-new` if it was taken.

    Afterwards, the group's other files are deleted. Only a file that is as fedtap wrote it, and
    that the caller does not spare, is ever overwritten or deleted. A group without a record may
    have `earlier` files from a fedtap that kept none, and those are moved out of the way.
    """
    record = f".written/{group}.json"
    before: dict[str, str] = read_note(store, record).get("files", {})
    if not before and (unrecorded := list(filter(store.exists, earlier))):
        folder = store.set_aside(group, unrecorded, "earlier")
        tell(f"An earlier fedtap wrote {unrecorded[0]}. Its files are now in {folder}.")
    now = {name: before[name] for name in before if store.exists(name) and spares(store.read(name))}
    spared = set(now)
    kept: dict[str, str] = {}

    def digest(name: str) -> str | None:
        return sha256(store.read(name)).hexdigest() if store.exists(name) else None

    def write(name: str, content: bytes) -> str:
        new = sha256(content).hexdigest()
        places = (place for place in _places(name) if place not in spared)
        place = next(p for p in places if digest(p) in (None, new, before.get(p)))
        store.write(place, content)
        now[place] = new
        if name in spared:
            tell(f"{name} stays, because its run cannot be compared with these.")
        elif place != name:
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
