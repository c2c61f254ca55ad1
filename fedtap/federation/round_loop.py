"""The round loop: download, train, score, aggregate, download. It runs on the server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from fedtap.federation import flops
from fedtap.federation.aggregator import Aggregator, Downloads
from fedtap.federation.exchange import Exchange
from fedtap.federation.executor import Executor
from fedtap.federation.jobs import CountFlops, Inherit, Park, Together
from fedtap.federation.metrics_log import MetricsLog
from fedtap.federation.scorer import OnFinal, Scorer
from fedtap.federation.tree import copied
from fedtap.members import Member
from fedtap.methods.base import Method
from fedtap.methods.messages import Upload
from fedtap.models.initial import forget_initial_encoder
from fedtap.models.network import seeded
from fedtap.problems.base import Problem


class RoundLoop:
    def __init__(
        self,
        problem: Problem,
        executor: Executor,
        on_final: OnFinal,
        clock: Callable[[], float] = perf_counter,
    ) -> None:
        self.problem, self.executor, self._clock = problem, executor, clock
        self.method = problem.method()
        self.log = MetricsLog(problem)
        self.round = 0
        """The last one played."""
        self._schedule, self._aggregator = problem.schedule, Aggregator(self.method)
        self._exchange = Exchange(self.method, executor)
        self._scorer = Scorer(problem, executor, self.log, self._aggregator.welcome, on_final)

    def prepare(self) -> None:
        with self._seeded("prepare"):
            self.method.prepare()
        forget_initial_encoder()

    def play(self) -> None:
        """In a round with nobody in it, nothing happens but its row."""
        self.round += 1
        participants = self._schedule.participants(self.round)
        together = _by_client(participants)
        self.log.open(self.round, participants, together)
        if participants:
            self._open(participants)
            uploads = self._train(together)
            self._score(together, aggregated=False)
            self._aggregate(uploads, together)
            self._score(together, aggregated=True)
        is_last = self.round == self.problem.scenario.rounds
        with self.timed("evaluate"):
            (self._scorer.score_the_gone if is_last else self._scorer.score_leavers)(self.round)
            if is_last:
                self._scorer.score_constants(self.round)
        if not is_last:
            self._park(participants)

    def _open(self, participants: list[Member]) -> None:
        ids, before = [member.id for member in participants], self._ids_in(self.round - 1)
        sources = {m.id: self._schedule.predecessor(m, self.round - 1) for m in participants}
        self.executor.run(self.round, {i: Inherit(s) for i, s in sources.items() if s is not None})
        downloads = self._serve("open", lambda m: self._aggregator.open(m, self.round, ids, before))
        self._deliver({id: message for id, message in downloads.items() if message}, False)
        self.log.count_downloads(ids)
        with self.timed("evaluate"):
            self._scorer.score_returners(self.round)

    def _train(self, together: Together) -> dict[int, Upload]:
        if self.problem.scenario.eval.flops:
            jobs = {id: CountFlops(tasks) for id, tasks in together.items()}
            self.log.count("flops", sum(self.executor.run(self.round, jobs).values()))
        with self.timed("train"):
            losses, uploads = self._exchange.train(self.round, together)
        for id, loss in losses.items():
            self.log.measure(id, "train", {"loss": loss})
        self.log.count_uploads({id: upload.sizes for id, upload in uploads.items()})
        return uploads

    def _score(self, together: Together, aggregated: bool) -> None:
        with self.timed("evaluate"):
            self._scorer.score(self.round, set(together), aggregated)

    def _aggregate(self, uploads: dict[int, Upload], together: Together) -> None:
        aggregator, ids = self._aggregator, list(uploads)
        with self.timed("aggregate"):
            aggregator.take(uploads, (tasks[0] for tasks in together.values()))
        downloads = self._serve("aggregate", lambda m: aggregator.aggregate(m, self.round, ids))
        self.method.arrived = {}
        self._exchange.release(uploads)
        self.log.observe(self.method.observation)
        self._deliver(downloads, True)

    def _park(self, participants: list[Member]) -> None:
        if self._schedule.is_sampled:
            staying, restores = self._ids_in(self.round + 1), self._aggregator.restores
            with self._seeded("welcome"):
                jobs = {m.id: Park(restores(m.id)) for m in participants if m.id not in staying}
        else:
            jobs = {m.id: Park() for m in participants if m.goes_away_after(self.round)}
        with self.timed("download"):
            self.executor.run(self.round, jobs)

    def _ids_in(self, round: int) -> set[int]:
        return {member.id for member in self._schedule.participants(round)}

    def _serve(self, purpose: str, step: Callable[[Method], Downloads]) -> Downloads:
        if self.problem.scenario.eval.flops:
            with self._seeded(purpose):
                self.log.count("flops", flops.on_server(self.method, step))
        with self.timed("aggregate"), self._seeded(purpose), self.problem.computing():
            return step(self.method)

    def _deliver(self, downloads: Downloads, ends_round: bool) -> None:
        self.log.note_downloads(downloads)
        with self.timed("download"):
            self._exchange.deliver(self.round, downloads, ends_round)

    def state(self) -> list[Any]:
        return [self.round, self._aggregator.state(), self.log.state()]

    def snapshot(self) -> list[Any]:
        """A `state` that later rounds leave as it is."""
        return [self.round, copied(self._aggregator.state()), self.log.state()]

    def load_state(self, state: list[Any]) -> None:
        self.round, aggregator, log = state
        self._aggregator.load_state(aggregator)
        self.log.load_state(log)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = self._clock()
        yield
        seconds = self._clock() - start
        self.log.count(f"seconds_{phase}", seconds)
        self.log.count("seconds", seconds)

    def _seeded(self, purpose: str) -> Any:
        return seeded(self.problem.scenario.seed, f"server {purpose}", self.round)


def _by_client(participants: list[Member]) -> Together:
    tasks: dict[int, list[int]] = {}
    for member in sorted(participants, key=lambda member: member.first):
        tasks.setdefault(member.client, []).append(member.id)
    return {member.id: tuple(tasks[member.client]) for member in participants}
