"""The state of a sweep: its points, what is known of them, and what runs next."""

from bisect import insort
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from itertools import islice
from statistics import fmean

from fedtap.config.scenario import Scenario
from fedtap.federation.kinship import family
from fedtap.federation.plan import Device, Plan
from fedtap.provenance import digest
from fedtap.results.tables import Row
from fedtap.sweeps.space import Point, Space

Planning = Callable[[Scenario], Plan]


@dataclass(frozen=True)
class Candidate:
    point: Point
    plans: tuple[Plan, ...]
    """One per seed."""


class Search:
    """Goes through a fixed list of points. Only the stored rows say what is already done."""

    def __init__(self, space: Space, planner: Planning, device: Device, stored: list[Row]) -> None:
        self.space, self._planner, self._device = space, planner, device
        self.candidates: dict[str, Candidate] = {}
        """By the id of the first seed's run, so points that differ in ignored settings are one."""
        settled = ("done", "stopped") if space.settings.asha else ("done",)
        self.rows = {row["run_id"]: row for row in stored if row["status"] in settled}
        """Of runs that need not be started. A run that failed earlier is tried again."""
        self.impossible: list[str] = []
        """Why points that were drawn could not be run."""
        self._queue: deque[Plan] = deque()
        self._places: dict[str, int] = {}
        self._branches: dict[str, str] = {}
        """By run id. Runs on one branch have asked the same of their clients so far."""
        for point in space.points():
            self.add(self.candidate(point))

    @property
    def plans(self) -> list[Plan]:
        return [plan for candidate in self.candidates.values() for plan in candidate.plans]

    @property
    def total(self) -> int:
        return len(self.candidates) * len(self.space.settings.seeds)

    @property
    def ended(self) -> list[Row]:
        return [self.rows[plan.run_id] for plan in self.plans if plan.run_id in self.rows]

    def has_next(self) -> bool:
        return bool(self._queue)

    def next(self) -> Plan | None:
        """None once nothing is left to start."""
        return self._queue.popleft() if self.has_next() else None

    def put_back(self, plans: Iterable[Plan]) -> None:
        """Each gets its old place in the queue."""
        for plan in plans:
            insort(self._queue, plan, key=lambda queued: self._places[queued.run_id])

    def take_kin(self, leader: Plan, most: int) -> list[Plan]:
        """Takes from the queue the runs that may be able to use the leader's clients."""
        branch = self._branch(leader)
        kin = list(islice((plan for plan in self._queue if self._branch(plan) == branch), most))
        if taken := {plan.run_id for plan in kin}:
            self._queue = deque(plan for plan in self._queue if plan.run_id not in taken)
        return kin

    def branch_off(self, plan: Plan, reason: str) -> None:
        self._branches[plan.run_id] = digest(self._branch(plan), reason)
        self.put_back([plan])

    def _branch(self, plan: Plan) -> str:
        if plan.run_id not in self._branches:
            self._branches[plan.run_id] = family(plan)
        return self._branches[plan.run_id]

    def report(self, row: Row) -> None:
        self.rows[row["run_id"]] = row

    def candidate(self, point: Point) -> Candidate:
        used, scenarios = self.space.seeded(point)
        plans = [self._planner(scenario).on(self._device) for scenario in scenarios]
        return Candidate(used, tuple(replace(plan, point=used) for plan in plans))

    def add(self, candidate: Candidate) -> bool:
        """False if it is there already."""
        if self.candidates.setdefault(candidate.plans[0].run_id, candidate) is not candidate:
            return False
        for plan in candidate.plans:
            self._places[plan.run_id] = len(self._places)
        self._queue += [plan for plan in candidate.plans if plan.run_id not in self.rows]
        return True

    def value(self, candidate: Candidate, column: str = "holdout_score") -> float | None:
        """The mean over its seeds, if all of them are done."""
        values = [self.rows.get(plan.run_id, {}).get(column) for plan in candidate.plans]
        return None if None in values else fmean(values)  # type: ignore[arg-type]

    def ranking(self) -> list[Candidate]:
        """The points whose seeds are all done, best hold-out score first."""
        done = [c for c in self.candidates.values() if self.value(c, "score") is not None]
        return sorted(done, key=lambda candidate: -(self.value(candidate) or 0))

    def best(self) -> Candidate | None:
        """None without a hold-out: the test score never chooses."""
        return next((c for c in self.ranking() if self.value(c) is not None), None)
