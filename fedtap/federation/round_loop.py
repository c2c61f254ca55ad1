"""The round loop: download, train, score, aggregate, download. It runs on the server."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from time import perf_counter
from typing import Any

from fedtap.federation import flops
from fedtap.federation.exchange import Exchange
from fedtap.federation.executor import Executor
from fedtap.federation.jobs import CountFlops, Park, Score
from fedtap.federation.metrics_log import MetricsLog
from fedtap.methods.base import Method
from fedtap.methods.messages import Message, Upload
from fedtap.models.network import forget_initial_encoder, seeded
from fedtap.problems.base import Problem, Scoring
from fedtap.schedule import Member

Downloads = dict[int, Message]
LASTING = "state", "server_moments", "last_weights"
"""The attributes of the server's method that are checkpointed."""


class RoundLoop:
    def __init__(
        self, problem: Problem, executor: Executor, on_final: Callable[[int, int], None]
    ) -> None:
        """`on_final` gets a client and the round, while the client holds its final model."""
        self.problem, self.executor, self._on_final = problem, executor, on_final
        self.method = problem.method()
        self.log = MetricsLog(problem)
        self.round = 0
        """The last one played."""
        self._exchange = Exchange(self.method, executor)

    def prepare(self) -> None:
        with self._seeded("prepare"):
            self.method.prepare()
        forget_initial_encoder()

    def play(self) -> None:
        """In a round with nobody in it, nothing happens but its row."""
        self.round += 1
        present = [member for member in self.problem.members if member.takes_part(self.round)]
        self.log.open(self.round, present)
        if present:
            self._open(present)
            uploads = self._train(present)
            self._score(present, aggregated=False)
            self._aggregate(uploads)
            self._score(present, aggregated=True)
        if self.round < self.problem.scenario.rounds:
            leaving = [member for member in present if member.goes_away_after(self.round)]
            for client, score in self._score_as_returners(leaving, welcomed=True).items():
                self.log.measure(client, "test", {"leave_score": score})
            self.executor.run(self.round, {member.id: Park() for member in leaving})
        else:
            gone = [member for member in self.problem.members if member.last < self.round]
            self.log.rejoin(self._score_as_returners(gone, welcomed=True))

    def _open(self, present: list[Member]) -> None:
        ids = [member.id for member in present]
        arrivals = [member.id for member in present if not member.takes_part(self.round - 1)]
        downloads = self._serve("open", lambda method: method.open_round(self.round, ids, arrivals))
        self._deliver({client: message for client, message in downloads.items() if message}, False)
        self.log.count_downloads(ids)
        returners = [member for member in present if member.returns_in(self.round)]
        self.log.rejoin(self._score_as_returners(returners, welcomed=False))

    def _train(self, present: list[Member]) -> dict[int, Upload]:
        ids = [member.id for member in present]
        if self.problem.scenario.eval.flops:
            counts = self.executor.run(self.round, dict.fromkeys(ids, CountFlops()))
            self.log.count("flops", sum(counts.values()))
        with self.timed("train"):
            losses, uploads = self._exchange.train(self.round, ids)
        for client, loss in losses.items():
            self.log.measure(client, "train", {"loss": loss})
        self.log.count("bytes_up", sum(upload.nbytes for upload in uploads.values()))
        return uploads

    def _aggregate(self, uploads: dict[int, Upload]) -> None:
        self.method.arrived, ids = uploads, list(uploads)
        self.method.last_weights |= {client: uploads[client].weight for client in ids}
        downloads = self._serve("aggregate", lambda m: m.aggregate(self.round, dict(uploads)))
        self._exchange.release(uploads)
        self.log.observe(self.method.observation)
        self._deliver({client: downloads.get(client, {}) for client in ids}, True)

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

    def _score(self, present: list[Member], aggregated: bool) -> None:
        problem, round, log = self.problem, self.round, self.log
        due = {member.id: problem.scoring(member, round, aggregated) for member in present}
        jobs = {client: Score(problem.splits, when) for client, when in due.items() if when}
        with self.timed("evaluate"):
            for client, splits in self.executor.run(round, jobs).items():
                final = jobs[client].when.final
                for split, metrics in splits.items():
                    if final:
                        metrics |= problem.derive(metrics, partial(log.values, client, split))
                    log.measure(client, split, metrics, final)
                if round == problem.members[client].last and "score" in splits["test"]:
                    self._on_final(client, round)

    def _score_as_returners(self, members: list[Member], welcomed: bool) -> dict[int, float]:
        """If they are yet to be `welcomed`, that is tried on a copy, and its bytes do not count."""
        with self.timed("evaluate"), self._seeded("welcome"):
            jobs = {}
            for member in members:
                left = max(last for _, last in member.ranges if last <= self.round - (not welcomed))
                download = self.method.welcome(member.id) if welcomed else None
                jobs[member.id] = Score(["test"], Scoring(left, left == member.last), download)
            scores = self.executor.run(self.round, jobs)
        return {client: splits["test"]["score"] for client, splits in scores.items()}

    def state(self) -> list[Any]:
        return [
            self.round,
            {name: getattr(self.method, name) for name in LASTING},
            self.log.state(),
        ]

    def load_state(self, state: list[Any]) -> None:
        self.round, lasting, log = state
        vars(self.method).update(lasting)
        self.log.load_state(log)

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = perf_counter()
        yield
        seconds = perf_counter() - start
        self.log.count(f"seconds_{phase}", seconds)
        self.log.count("seconds", seconds)

    def _seeded(self, purpose: str) -> Any:
        return seeded(self.problem.scenario.seed, f"server {purpose}", self.round)
