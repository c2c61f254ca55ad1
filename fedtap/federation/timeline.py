"""Who takes part in each round, and at what learning rate."""

import math
from dataclasses import dataclass

from fedtap.data.drift import Drift
from fedtap.federation import presence
from fedtap.federation.scenario import Scenario
from fedtap.federation.settings import ClientSettings, TrainSettings
from fedtap.seeding import generator

FINAL_RATE_SHARE = 0.0125


@dataclass(frozen=True)
class Member:
    """One client's place in the scenario."""

    id: int
    task: str
    ranges: presence.Ranges
    """When it is due."""
    present: frozenset[int]
    """When it takes part. Drop-out spares the first and last round of each range."""
    drift: Drift

    @property
    def first(self) -> int:
        return self.ranges[0][0]

    @property
    def last(self) -> int:
        return self.ranges[-1][1]

    def is_due(self, round: int) -> bool:
        return any(first <= round <= last for first, last in self.ranges)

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
            luck = generator(scenario.seed, "dropout", len(found)).random(scenario.rounds + 1)
            present = frozenset(
                round
                for first, last in spans
                for round in range(first, last + 1)
                if round in (first, last) or luck[round] >= dropout
            )
            drift = own.drift or task.drift or scenario.drift
            found.append(Member(len(found), name, spans, present, drift))
    return found


def schedule(peak: float, round: int, rounds: int) -> float:
    """A linear warm-up over a tenth of the rounds, then a cosine down to 1.25% of the peak."""
    warm_up = presence.tenths(1, rounds)
    if round <= warm_up:
        return peak * round / warm_up
    floor = FINAL_RATE_SHARE * peak
    return (
        floor
        + (peak - floor) * (1 + math.cos(math.pi * (round - 1 - warm_up) / (rounds - warm_up))) / 2
    )


def learning_rate(train: TrainSettings, member: Member, round: int, rounds: int) -> float:
    if train.clock == "client":
        round, rounds = sum(r <= round for r in member.present), len(member.present)
    return schedule(train.lr, round, rounds)
