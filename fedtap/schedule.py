"""Who takes part in each round, and who is scored. Both follow from the seed."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import groupby, islice
from operator import attrgetter

import numpy as np

from fedtap.config import presence
from fedtap.config.scenario import Scenario
from fedtap.errors import InputError
from fedtap.members import Member, members
from fedtap.seeding import generator

SCORED_IF_SAMPLED = 50


class Schedule:
    """Of those present, all take part in a round, or else `clients_per_round` are drawn."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario, self.members = scenario, members(scenario)
        self.is_sampled = scenario.clients_per_round is not None
        self.last_round = max(member.last for member in self.members)
        self._several: dict[int, list[Member]] = {}
        for member in self.members:
            if member.client != member.id:
                self._several.setdefault(member.client, [self.members[member.client]]).append(
                    member
                )
        self._drawn = self._draw() if self.is_sampled else []

    @property
    def has_several_tasks(self) -> bool:
        """Whether any client has."""
        return bool(self._several)

    def tasks_of(self, client: int) -> list[Member]:
        return self._several.get(client) or [self.members[client]]

    def participants(self, round: int) -> list[Member]:
        if not self.is_sampled:
            return [member for member in self.members if member.is_present(round)]
        return self._drawn[round - 1] if 1 <= round <= len(self._drawn) else []

    def rounds_of(self, member: Member) -> list[int]:
        """Those that it takes part in."""
        return self._rounds.get(member.id, []) if self.is_sampled else member.present

    def started(self, round: int) -> list[Member]:
        """Those that have taken part by the end of this round."""
        if not self.is_sampled:
            return [member for member in self.members if member.first <= round]
        return [self.members[id] for id, own in sorted(self._rounds.items()) if own[0] <= round]

    def predecessor(self, member: Member, round: int) -> int | None:
        """Another of its client's tasks, if that has the newer encoder after this round."""
        if member.client not in self._several:
            return None

        def latest(own: Member) -> tuple[int, bool]:
            return max((r for r in self.rounds_of(own) if r <= round), default=0), own is member

        newest = max(self._several[member.client], key=latest)
        return None if newest is member else newest.id

    @cached_property
    def scored(self) -> list[Member]:
        """Up to `eval.clients` of each task, drawn from those that ever take part."""
        scenario, found = self._scenario, []
        most = scenario.eval.clients or (
            SCORED_IF_SAMPLED if self.is_sampled else len(self.members)
        )
        for at, (_, own) in enumerate(groupby(self.started(scenario.rounds), attrgetter("task"))):
            candidates = list(own)
            chosen = generator(scenario.seed, "scored", at).permutation(len(candidates))[:most]
            found += [candidates[index] for index in sorted(chosen)]
        return found

    def check(self) -> None:
        if missing := self._scenario.tasks.keys() - {member.task for member in self.scored}:
            raise InputError(
                f"clients_per_round={self._scenario.clients_per_round}: no client of "
                f"{min(missing)} is ever drawn. Raise it, or that task's rounds or count."
            )

    @cached_property
    def _rounds(self) -> dict[int, list[int]]:
        rounds = defaultdict(list)
        for round, drawn in enumerate(self._drawn, 1):
            for member in drawn:
                rounds[member.id].append(round)
        return dict(rounds)

    def _draw(self) -> list[list[Member]]:
        """For every round. A client that is drawn brings all its tasks that are present."""
        cohorts = defaultdict(list)
        for member in self.members:
            cohorts[member.ranges].append(member.client)

        @cache
        def clients(due: tuple[presence.Ranges, ...]) -> np.ndarray:
            return np.unique([client for ranges in due for client in cohorts[ranges]])

        drops, drawn = any(member.dropout for member in self.members), []
        for round in range(1, self._scenario.rounds + 1):
            due = clients(tuple(r for r in cohorts if any(a <= round <= b for a, b in r)))
            chosen = sorted(self._choose(due, round, drops)) if len(due) else []
            drawn.append([m for c in chosen for m in self.tasks_of(c) if m.is_present(round)])
            drawn[-1].sort(key=attrgetter("id"))
        return drawn

    def _choose(self, due: np.ndarray, round: int, drops: bool) -> list[int]:
        wanted, rng = (
            self._scenario.clients_per_round or 0,
            generator(self._scenario.seed, "sample", round),
        )
        if wanted > len(due):
            raise InputError(
                f"clients_per_round={wanted}: only {len(due)} clients are there in round {round}. "
                "Lower it, add clients, or give a share such as 0.5."
            )

        def count(present: int) -> int:
            return int(wanted) or max(1, int(wanted * present + 0.5))

        if not drops:
            return rng.choice(due, count(len(due)), replace=False).tolist()
        present: Iterable[int] = (
            client
            for client in rng.permutation(due).tolist()
            if any(member.is_present(round) for member in self.tasks_of(client))
        )
        if wanted < 1:
            present = list(present)
            return present[: count(len(present))]
        return list(islice(present, int(wanted)))
