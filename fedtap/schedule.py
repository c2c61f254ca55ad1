"""Who takes part in each round, and at what learning rate. Both follow from the seed."""

import math
from dataclasses import dataclass
from typing import Any

from fedtap.config import presence
from fedtap.config.scenario import Scenario
from fedtap.config.settings import ClientSettings
from fedtap.data.drift import Drift
from fedtap.optimisers.settings import TrainSettings
from fedtap.seeding import generator

FINAL_RATE_SHARE = 0.0125


@dataclass(frozen=True)
class Member:
    """One client's place in the scenario."""

    id: int
    task: str
    ranges: presence.Ranges
    """When it is due."""
    dropout: float
    drift: Drift
    seed: int

    @property
    def first(self) -> int:
        return self.ranges[0][0]

    @property
    def last(self) -> int:
        return self.ranges[-1][1]

    @property
    def present(self) -> list[int]:
        """All the rounds that it takes part in."""
        return list(filter(self.takes_part, range(self.first, self.last + 1)))

    def is_due(self, round: int) -> bool:
        return any(first <= round <= last for first, last in self.ranges)

    def takes_part(self, round: int) -> bool:
        """Drop-out spares the first and last round of each range."""
        if not (self.dropout and any(first < round < last for first, last in self.ranges)):
            return self.is_due(round)
        rng: Any = generator(self.seed, "dropout", self.id)
        rng.bit_generator.advance(round)
        return rng.random() >= self.dropout

    def goes_away_after(self, round: int) -> bool:
        return any(round == last for _, last in self.ranges)

    def returns_in(self, round: int) -> bool:
        return any(round == first for first, _ in self.ranges[1:])


def members(scenario: Scenario) -> list[Member]:
    """All clients, by id: task after task, in alphabetical order."""
    found: list[Member] = []
    for name, task in scenario.tasks.items():
        for position in range(scenario.clients_per_task):
            own = task.clients.get(position, ClientSettings())
            spans = presence.ranges(own.presence or task.presence, scenario.rounds)
            dropout = next(
                p for p in (own.dropout, task.dropout, scenario.dropout) if p is not None
            )
            drift = own.drift or task.drift or scenario.drift
            found.append(Member(len(found), name, spans, dropout, drift, scenario.seed))
    return found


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
