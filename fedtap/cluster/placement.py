"""How many client actors to start, and what each of them holds."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from fedtap.errors import InputError
from fedtap.federation.plan import Device, Plan

PROCESS_BYTES = 0.5e9
"""Python with torch on the host; about the same again for a CUDA context."""
SMALLEST_SERVER_BYTES = 2e7
WORKSPACE = 2
"""A step's peak memory over the activations that it keeps."""
RAY_UNITS = 10_000
"""Ray counts resources in ten-thousandths."""


class Node(NamedTuple):
    cpus: float
    gpus: int
    memory: float


@dataclass(frozen=True)
class Hardware:
    nodes: Sequence[Node]
    device: Device

    def __str__(self) -> str:
        return ", ".join(f"a node with {n.cpus:g} CPU and {n.gpus} GPU" for n in self.nodes)

    def capacity(self, cpus: int, gpus: float) -> int:
        """How many such actors fit. A share of a GPU cannot be spread over two."""
        per_gpu = RAY_UNITS // int(gpus * RAY_UNITS + 1e-6) if gpus else 0
        return sum(
            int(min(node.cpus // cpus, node.gpus * per_gpu if gpus else math.inf))
            for node in self.nodes
        )


@dataclass(frozen=True)
class Placement:
    workers: int
    """Client actors per run."""
    cpus: int
    gpus: float
    runs: int = 1
    """At the same time."""
    inline: bool = False
    """Whether a run has no actors at all."""
    in_server: bool = False
    """Whether the server holds the clients itself, in place of a single client actor."""

    def __str__(self) -> str:
        if self.inline:
            return "one process"
        if self.in_server:
            return f"one server actor with {self.cpus} CPU"
        actors = f"{self.workers} client actor{'s' * (self.workers > 1)}"
        return f"{actors} with {self.cpus} CPU and {self.gpus:g} GPU each"

    @property
    def bundles(self) -> list[dict[str, float]]:
        return [{"CPU": self.cpus, **({"GPU": self.gpus} if self.gpus else {})}] * self.workers


class Unfit(InputError):
    def __init__(self, least: Placement, hardware: Hardware) -> None:
        super().__init__(
            f"this needs {least}, but {hardware.capacity(least.cpus, least.gpus)} fit on what "
            f"there is: {hardware}. Lower execution.workers, execution.gpus_per_client or "
            "execution.threads, or leave them unset."
        )
        self.least = least


class Memory(NamedTuple):
    """An estimate for one run, in bytes."""

    clients: float
    """On the training device: all client actors."""
    server: float

    @classmethod
    def of(cls, plan: Plan, workers: int) -> "Memory":
        weights = 4 * plan.footprint.weights
        actor = PROCESS_BYTES + WORKSPACE * plan.footprint.activations + weights
        resident = 4 * weights  # the weights, AdamW's two moments and the round-start copy
        exchanged = 2 * weights  # an upload and a download
        return cls(
            workers * actor + plan.participants * resident,
            PROCESS_BYTES + plan.participants * exchanged,
        )


def place(plans: Sequence[Plan], hardware: Hardware, runs: int = 1) -> Placement:
    """One shape for all these plans: as many runs at once as fit, then as many actors in each."""
    execution = plans[0].execution
    most = 1 if execution.mode == "inline" else max(plan.participants for plan in plans)
    largest = max(plans, key=lambda plan: sum(Memory.of(plan, 1)))
    options = list(_options(plans, hardware, runs, most))
    possible = [o for o in options if hardware.capacity(o.cpus, o.gpus) >= o.runs * o.workers]
    if not possible:
        raise Unfit(options[-1], hardware)
    return next((o for o in possible if _has_room(o, largest, hardware)), possible[-1])


def most_followers(plans: Sequence[Plan], hardware: Hardware, placement: Placement) -> int:
    """How many more servers fit beside a trial's own, in half the memory that is spare."""
    largest = max(plans, key=lambda plan: plan.footprint.weights * plan.participants)
    memory, weights = Memory.of(largest, placement.workers), 4 * largest.footprint.weights
    nodes = [node.memory for node in hardware.nodes]
    host = min(sum(nodes) / placement.runs, *nodes)
    used = memory.server + (memory.clients if hardware.device.type == "cpu" else 0)
    copies = 5 * largest.participants * weights  # of the clients before a round, and its tape
    each = (largest.participants + 2) * weights + SMALLEST_SERVER_BYTES
    return max(0, int((host - used - copies) / 2 / each))


def _options(
    plans: Sequence[Plan], hardware: Hardware, runs: int, most: int
) -> Iterator[Placement]:
    """Largest first. The last is the least that the settings allow."""
    execution, gpus = plans[0].execution, sum(node.gpus for node in hardware.nodes)
    cpus = max(plan.execution.threads for plan in plans)
    slots = max(hardware.capacity(cpus, 0), 1)
    for at_once in range(min(runs, slots), 0, -1):
        automatic = range(min(most, slots // at_once), 0, -1)
        for workers in [min(execution.workers, most)] if execution.workers else automatic:
            share = execution.gpus_per_client
            if share is None:
                share = RAY_UNITS // math.ceil(at_once * workers / gpus) / RAY_UNITS if gpus else 0
            yield Placement(workers, cpus, share, at_once, execution.mode == "inline")


def _has_room(placement: Placement, plan: Plan, hardware: Hardware) -> bool:
    clients, server = Memory.of(plan, placement.workers)
    host = sum(node.memory for node in hardware.nodes) / placement.runs
    if hardware.device.type == "cpu" or not placement.gpus:
        return clients + server <= host
    cards = placement.workers * placement.gpus * hardware.device.memory
    return clients <= cards and server + 2 * placement.workers * PROCESS_BYTES <= host
