"""A search whose points Optuna chooses."""

import json
from itertools import count
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from fedtap.errors import InputError
from fedtap.federation.plan import Device
from fedtap.results.tables import Row
from fedtap.seeding import derive_seed
from fedtap.sweeps.search import Candidate, Planning, Search
from fedtap.sweeps.settings import Range
from fedtap.sweeps.space import Point, Space

RANDOM_POINTS = 6
"""Before Optuna's model takes over."""
GUIDED_ATTEMPTS = 5
ATTEMPTS = 200
"""At finding a point not yet tried; after that, the space counts as exhausted."""


class GuidedSearch(Search):
    """Optuna is told a point's mean hold-out score over its seeds; it fails if any seed does."""

    def __init__(self, space: Space, planner: Planning, device: Device, stored: list[Row]) -> None:
        super().__init__(space, planner, device, stored)
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self.study = optuna.create_study(direction="maximize")
        self._distributions = {key: _distribution(axis) for key, axis in space.axes.items()}
        self._open: dict[int, Candidate] = {}
        self._samples = space.settings.samples or 0
        self._draws = count()
        for row in stored:
            self._recall(row)
        self._tell()

    @property
    def total(self) -> int:
        return max(self._samples, len(self.candidates)) * len(self.space.settings.seeds)

    def has_next(self) -> bool:
        while not self._queue and len(self.candidates) < self._samples:
            if not any(self._ask(attempt) for attempt in range(ATTEMPTS)):
                self._samples = len(self.candidates)
            self._tell()
        return super().has_next()

    def report(self, row: Row) -> None:
        super().report(row)
        self._tell()

    def _ask(self, attempt: int) -> bool:
        """Random points come in one order, so an interrupted search meets its own again."""
        if len(self.candidates) < RANDOM_POINTS or attempt >= GUIDED_ATTEMPTS:
            return self._adopt(self._if_possible(self.space.draw(next(self._draws))))
        seed = derive_seed(self.space.settings.search_seed, "optuna", len(self.candidates), attempt)
        self.study.sampler = optuna.samplers.TPESampler(
            n_startup_trials=0, constant_liar=True, seed=seed % 2**32
        )
        trial = self.study.ask(self._distributions)
        point = {
            key: trial.params[key] if isinstance(axis, Range) else axis[trial.params[key]]
            for key, axis in self.space.axes.items()
        }
        if (candidate := self._if_possible(point)) and self.add(candidate):
            self._open[trial.number] = candidate
            return True
        self.study.tell(trial, state=TrialState.FAIL)
        return False

    def _if_possible(self, point: Point) -> Candidate | None:
        """Values that are each valid may still clash."""
        try:
            return self.candidate(point)
        except InputError as error:
            self.impossible.append(str(error))
            return None

    def _recall(self, row: Row) -> None:
        """Take up a stored run's point, if it is one of this space with these settings.

        Listed values come from the space, where a relative path knows its folder.
        """
        point = json.loads(row["point"] or "null")
        axes = self.space.axes
        if point is None or not all(key in axes and v in axes[key] for key, v in point.items()):
            return
        listed = {key: axis for key, axis in axes.items() if isinstance(axis, list)}
        point |= {key: axis[axis.index(point[key])] for key, axis in listed.items() if key in point}
        candidate = self._if_possible(self.space.first() | point)
        if candidate and any(plan.run_id == row["run_id"] for plan in candidate.plans):
            self._adopt(candidate)

    def _adopt(self, candidate: Candidate | None) -> bool:
        """Enter a point that Optuna did not choose into its study."""
        if not (candidate and self.add(candidate)):
            return False
        self.study.enqueue_trial(self._parameters(self.space.first() | candidate.point))
        self._open[self.study.ask(self._distributions).number] = candidate
        return True

    def _parameters(self, point: Point) -> dict[str, Any]:
        return {
            key: point[key] if isinstance(axis, Range) else axis.index(point[key])
            for key, axis in self.space.axes.items()
        }

    def _tell(self) -> None:
        for number, candidate in list(self._open.items()):
            statuses = {self.rows.get(plan.run_id, {}).get("status") for plan in candidate.plans}
            if "failed" in statuses:
                self.study.tell(number, state=TrialState.FAIL)
            elif "stopped" in statuses:
                self.study.tell(number, state=TrialState.PRUNED)
            elif statuses == {"done"}:
                self.study.tell(number, self.value(candidate))
            else:
                continue
            del self._open[number]


def _distribution(axis: list[Any] | Range) -> BaseDistribution:
    if not isinstance(axis, Range):
        return CategoricalDistribution(range(len(axis)))
    if axis.whole:
        return IntDistribution(int(axis.low), int(axis.high), axis.log)
    return FloatDistribution(axis.low, axis.high, axis.log)
