"""Has clients scored when that is due, and logs the scores."""

from collections.abc import Callable, Iterable
from functools import partial

from torch import Tensor

from fedtap.federation.executor import Executor
from fedtap.federation.jobs import GetModel, Score, ScoreConstant, Welcome
from fedtap.federation.metrics_log import MetricsLog
from fedtap.members import Member
from fedtap.methods.messages import Message
from fedtap.models.network import seeded
from fedtap.problems.base import Problem, Scoring

OnFinal = Callable[[int, Callable[[], dict[str, Tensor]]], None]
"""Gets a client, and a function that fetches its final model."""


class Scorer:
    def __init__(
        self,
        problem: Problem,
        executor: Executor,
        log: MetricsLog,
        welcome: Callable[[int], Message],
        on_final: OnFinal,
    ) -> None:
        self._problem, self._executor, self._log = problem, executor, log
        self._schedule, self._download, self._on_final = problem.schedule, welcome, on_final

    def score(self, round: int, participants: set[int], aggregated: bool) -> None:
        """One that is present but was not drawn is scored with what it would now download.

        If that is no encoder, and it has not trained yet either, it has no model to score.
        """
        problem, log, jobs = self._problem, self._log, {}
        undrawn = problem.scores_undrawn and self._schedule.is_sampled
        for member in self._schedule.scored:
            takes_part = member.id in participants
            if not (takes_part or (undrawn and member.is_due(round))):
                continue
            if when := problem.scoring(member, round, aggregated):
                welcome = None if takes_part else self._welcome(member, round)
                has_trained = takes_part or self._schedule.rounds_of(member)[0] <= round
                if has_trained or (welcome and "encoder" in welcome.download):
                    jobs[member.id] = Score(problem.splits, when, welcome)
        for id, splits in self._executor.run(round, jobs).items():
            final = jobs[id].when.final
            for split, metrics in splits.items():
                if final:
                    metrics |= problem.derive(metrics, partial(log.values, id, split))
                log.measure(id, split, metrics, final)
            if (
                final
                and "score" in splits["test"]
                and round == problem.last_round(problem.members[id])
            ):
                self._on_final(id, partial(self._model, id, round, jobs[id].welcome))

    def score_leavers(self, round: int) -> None:
        leaving = (member for member in self._schedule.scored if member.goes_away_after(round))
        for id, score in self._as_returners(leaving, round, round, welcomed=False).items():
            self._log.measure(id, "test", {"leave_score": score})

    def score_returners(self, round: int) -> None:
        """After the round's first downloads, which are sure to reach them unless they are drawn."""
        back = (member for member in self._schedule.scored if member.returns_in(round))
        welcomed = not self._schedule.is_sampled
        self._log.rejoin(self._as_returners(back, round, round - 1, welcomed))

    def score_the_gone(self, round: int) -> None:
        gone = (member for member in self._schedule.scored if member.last < round)
        self._log.rejoin(self._as_returners(gone, round, round, welcomed=False))

    def score_constants(self, round: int) -> None:
        """For each client that has a final score, on its own test images."""
        rows = (row for row in self._log.rows("test", "score") if row["final"])
        members = self._problem.members
        images = {row["client"]: self._problem.scored_on(members[row["client"]]) for row in rows}
        firsts = {key: id for id, key in sorted(images.items(), reverse=True)}
        scores = self._executor.run(round, dict.fromkeys(firsts.values(), ScoreConstant()))
        for id, key in sorted(images.items()):
            self._log.measure(id, "constant", scores[firsts[key]])

    def _as_returners(
        self, members: Iterable[Member], round: int, played: int, welcomed: bool
    ) -> dict[int, float]:
        """Unless they have been `welcomed`, that is tried on a copy, and its bytes do not count."""
        jobs = {}
        for member in members:
            left = max(last for _, last in member.ranges if last <= played)
            if self._schedule.rounds_of(member)[0] <= left:  # or it has nothing to forget
                welcome = None if welcomed else self._welcome(member, played)
                jobs[member.id] = Score(["test"], Scoring(left, left == member.last), welcome)
        return {id: own["test"]["score"] for id, own in self._executor.run(round, jobs).items()}

    def _welcome(self, member: Member, played: int) -> Welcome:
        with seeded(self._problem.scenario.seed, "server welcome", played):
            return Welcome(self._download(member.id), self._schedule.predecessor(member, played))

    def _model(self, id: int, round: int, welcome: Welcome | None) -> dict[str, Tensor]:
        return self._executor.run(round, {id: GetModel(welcome)})[id]
