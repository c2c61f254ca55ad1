"""When each run was last asked for, which tells the report what code and data are current."""

from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from hashlib import sha256

from fedtap.results.seal import BLANK, is_intact, sealed
from fedtap.results.store import Store

FOLDER = "requests"


def note_request(store: Store, run_ids: Collection[str]) -> None:
    """One file per set of runs, so a command that is repeated replaces its own."""
    ids = "\n".join(sorted(run_ids))
    text = f"{BLANK}\n{datetime.now(UTC).isoformat()}\n{ids}\n"
    store.write(f"{FOLDER}/{sha256(ids.encode()).hexdigest()[:16]}.txt", sealed(text.encode()))


def read_requests(store: Store) -> list[tuple[str, datetime]]:
    """Run ids and times. A damaged file is passed over, since it holds no result."""
    names = [f"{FOLDER}/{name}" for name in store.names(FOLDER) if name.endswith(".txt")]
    requests = []
    with ThreadPoolExecutor(store.readers) as pool:
        for content in filter(is_intact, pool.map(store.read, names)):
            _, time, *ids = content.decode().split()
            requests += [(run_id, datetime.fromisoformat(time)) for run_id in ids]
    return requests
