"""The cluster's nodes as they come and go."""

from dataclasses import replace
from time import monotonic

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from fedtap.cluster.placement import Hardware, Node, Placement
from fedtap.errors import RunError
from fedtap.federation.plan import Device

WAIT_SECONDS = 3600
"""For nodes that are needed but not there."""


def live_nodes() -> list[dict]:
    return [node for node in ray.nodes() if node["Alive"]]


def present(device: Device | None = None) -> Hardware:
    resources = [node["Resources"] for node in live_nodes()]
    nodes = [Node(r.get("CPU", 0), int(r.get("GPU", 0)), r.get("memory", 0)) for r in resources]
    return Hardware(nodes, device or Device())


def on_node(node_id: str) -> NodeAffinitySchedulingStrategy:
    return NodeAffinitySchedulingStrategy(node_id, soft=False)


class Lookout:
    """Notices when lost nodes have left too little for a placement."""

    def __init__(self) -> None:
        self._last_room = monotonic()

    def smaller(self, placement: Placement) -> Placement | None:
        """Fewer actors, if only they fit. With room for none, this raises after an hour."""
        hardware = present()
        if room := hardware.capacity(placement.cpus, placement.gpus):
            self._last_room = monotonic()
        elif monotonic() - self._last_room > WAIT_SECONDS:
            raise RunError(
                f"for an hour there has been no room for even one of {placement}, on {hardware}. "
                "Add nodes; the same command resumes."
            )
        return replace(placement, workers=room, runs=1) if 0 < room < placement.workers else None
