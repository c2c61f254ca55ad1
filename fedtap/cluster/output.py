"""Refuses an output folder whose results would vanish, or be scattered over nodes."""

from pathlib import Path
from secrets import token_hex

import ray

from fedtap.cluster.nodes import live_nodes, on_node
from fedtap.cluster.ray_internals import HEAD_RESOURCE
from fedtap.cluster.start import is_in_job_folder
from fedtap.errors import InputError
from fedtap.results.store import Store

CURE = "Give --out an absolute path that all nodes share, or a URI such as s3://bucket/results."


def check_lasting(store: Store) -> None:
    if store.is_local and is_in_job_folder(Path(store.root)):
        raise InputError(
            f"{store.root} is in the job's temporary folder, which Ray deletes. {CURE}"
        )


def check_shared(store: Store, everywhere: bool) -> None:
    """The head must see the folder; so must every node, if servers may run on any."""
    here = ray.get_runtime_context().get_node_id()
    others = {
        node["NodeID"]: node["NodeManagerAddress"]
        for node in live_nodes()
        if node["NodeID"] != here and (everywhere or HEAD_RESOURCE in node["Resources"])
    }
    if not (store.is_local and others):
        return
    name = f".{token_hex(8)}"
    store.write(name, b"")
    try:
        sees = ray.remote(num_cpus=0)(_exists)
        marker = store.path(name)
        answers = ray.get(
            [sees.options(scheduling_strategy=on_node(n)).remote(marker) for n in others]
        )
    finally:
        store.delete(name)
    for address, seen in zip(others.values(), answers, strict=True):
        if not seen:
            raise InputError(f"the node at {address} does not see the folder {store.root}. {CURE}")


def _exists(path: str) -> bool:
    return Path(path).exists()
