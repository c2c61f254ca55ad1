"""Each client's place in a scenario: its task, its rounds and its learning rate."""

import math
from dataclasses import dataclass
from typing import Any

from fedtap.config import presence
from fedtap.config.scenario import Scenario
from fedtap.config.settings import ClientSettings, TaskSettings
from fedtap.data.drift import Drift
from fedtap.optimisers.settings import TrainSettings
from fedtap.seeding import generator

FINAL_RATE_SHARE = 0.0125


@dataclass(frozen=True)
class Member:
    """A client with one of its tasks. Nearly always it has only one."""

    id: int
    client: int
    """The lowest id among the members that are this client."""
    task: str
    ranges: presence.Ranges
    """When it is due."""
    dropout: float
    drift: Drift
    seed: int
    name: str = ""
    amount: float = 1

    @property
    def first(self) -> int:
        return self.ranges[0][0]

    @property
    def last(self) -> int:
        return self.ranges[-1][1]

    @property
    def present(self) -> list[int]:
        """All the rounds in which it can be drawn."""
        return list(filter(self.is_present, range(self.first, self.last + 1)))

    def is_due(self, round: int) -> bool:
        return any(first <= round <= last for first, last in self.ranges)

    def is_present(self, round: int) -> bool:
        """Drop-out spares the first and last round of each range."""
        if not (self.dropout and any(first < round < last for first, last in self.ranges)):
            return self.is_due(round)
        rng: Any = generator(self.seed, "dropout", self.client)
        rng.bit_generator.advance(round)
        return rng.random() >= self.dropout

    def goes_away_after(self, round: int) -> bool:
        return any(round == last for _, last in self.ranges)

    def returns_in(self, round: int) -> bool:
        return any(round == first for first, _ in self.ranges[1:])


def members(scenario: Scenario) -> list[Member]:
    """All clients, by id: task after task, in alphabetical order."""
    found: list[Member] = []
    named: dict[str, int] = {}
    for task_name, task in scenario.tasks.items():
        usual = _terms(scenario, task, ClientSettings())
        for position in range(scenario.count(task_name)):
            own, id = task.clients.get(position), len(found)
            spans, dropout, drift, amount = _terms(scenario, task, own) if own else usual
            name = task.names[position] if position < len(task.names) else ""
            client = named.setdefault(name, id) if name else id
            found.append(
                Member(id, client, task_name, spans, dropout, drift, scenario.seed, name, amount)
            )
    return found


def _terms(scenario: Scenario, task: TaskSettings, own: ClientSettings) -> tuple[Any, ...]:
    return (
        presence.ranges(own.presence or task.presence, scenario.rounds),
        next(p for p in (own.dropout, task.dropout, scenario.dropout) if p is not None),
        own.drift or task.drift or scenario.drift,
        own.amount or task.amount or 1,
    )


def learning_rate(train: TrainSettings, round: int, rounds: int, of: Member | None = None) -> float:
    """`cosine` warms up over a tenth of the rounds, and then falls to 1.25% of the peak."""
    if train.schedule == "constant":
        return train.lr
    if of and train.clock == "client":
        present = of.present
        round, rounds = sum(r <= round for r in present), len(present)
    warm_up, floor = presence.tenths(1, rounds), FINAL_RATE_SHARE * train.lr
    if round <= warm_up:
        return train.lr * round / warm_up
    angle = math.pi * (round - 1 - warm_up) / (rounds - warm_up)
    return floor + (train.lr - floor) * (1 + math.cos(angle)) / 2
