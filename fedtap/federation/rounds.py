"""The round loop."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from time import perf_counter
from typing import Any

from fedtap.federation import flops, pieces
from fedtap.federation.host import Clients
from fedtap.federation.ledger import Ledger
from fedtap.federation.setup import Setup
from fedtap.federation.timeline import Member
from fedtap.methods.base import STEP, Message, Method
from fedtap.models import batch_norm
from fedtap.models.network import forget_initial_encoder, seeded

Downloads = dict[int, Message]


class Rounds:
    """The server's side of a run. In a round with nobody in it, nothing happens but its row."""

    def __init__(
        self, setup: Setup, clients: Clients, on_final: Callable[[int, int], None]
    ) -> None:
        """`on_final` gets a client and the round, while the client holds its final model."""
        self.setup, self.clients, self._on_final = setup, clients, on_final
        self.method = setup.method()
        self.ledger = Ledger(setup.members, setup.scenario.rounds)
        self.round = 0
        """The last one played."""
        self._unused: dict[int, dict[str, int]] = {}
        """The bytes of each tensor that a client has downloaded, and not yet trained from."""

    def prepare(self) -> None:
        with self._seeded("prepare"):
            self.method.prepare()
        forget_initial_encoder()

    def play(self) -> None:
        self.round += 1
        present = [member for member in self.setup.members if self.round in member.present]
        self.ledger.open(self.round, present)
        if present:
            self._open(present)
            self._train_and_aggregate(present)
        if self.round == self.setup.scenario.rounds:
            self._revisit_those_who_left()
        else:
            leaving = [member for member in present if member.goes_away_after(self.round)]
            for client, score in self._score_on_rejoining(leaving).items():
                self.ledger.measure(client, "test", {"leave_score": score})
            self._call("park", leaving)

    def state(self) -> dict[str, Any]:
        state = {"round": self.round, "method": self.method.state, "unused": self._unused}
        return state | {"ledger": self.ledger.tables}

    def load_state(self, state: dict[str, Any]) -> None:
        self.round, self.method.state = state["round"], state["method"]
        self.ledger.tables, self._unused = state["ledger"], state["unused"]

    @contextmanager
    def timed(self, phase: str) -> Iterator[None]:
        start = perf_counter()
        yield
        seconds = perf_counter() - start
        self.ledger.count(f"seconds_{phase}", seconds)
        self.ledger.count("seconds", seconds)

    def _open(self, present: list[Member]) -> None:
        arrivals = [member.id for member in present if self.round - 1 not in member.present]
        ids = [member.id for member in present]
        downloads = self._serve("open", lambda method: method.open_round(self.round, ids, arrivals))
        self._deliver({client: message for client, message in downloads.items() if message})
        self.ledger.count("bytes_down", sum(sum(self._unused.pop(id, {}).values()) for id in ids))
        returners = [member for member in present if member.returns_in(self.round)]
        with self.timed("evaluate"):
            for client, splits in self._call("score", returners, ["test"], False).items():
                self.ledger.rejoin(client, splits["test"]["score"])

    def _train_and_aggregate(self, present: list[Member]) -> None:
        if self.setup.scenario.eval.flops:
            self.ledger.count("flops", sum(self._call("flops", present).values()))
        ids, round = [member.id for member in present], self.round
        piecemeal = 0 if self._has_statistics else pieces.bytes_up(self.method, len(ids))
        with self.timed("train"):
            trained = self._call("train", present, not piecemeal)
        uploads = {client: upload for client, (_, upload) in trained.items()}
        self.ledger.count("bytes_up", piecemeal or _bytes(uploads))
        for client, (loss, _) in trained.items():
            self.ledger.measure(client, "train", {"loss": loss})

        def aggregate(method: Method) -> Downloads:
            if piecemeal:
                return method.aggregate_pieces(
                    ids, partial(pieces.read, method, self.clients, round)
                )
            return method.aggregate(round, uploads)

        self._evaluate(present, "before-aggregation")
        downloads = self._serve("aggregate", aggregate)
        self.ledger.observe(self.method.observation)
        self._deliver({client: downloads.get(client, {}) for client in ids})
        self._evaluate(present, "after-aggregation")

    @cached_property
    def _has_statistics(self) -> bool:
        network = self.method.initial_network(self.setup.members[0].task)
        return batch_norm.is_trained(network.train())

    def _serve(self, purpose: str, step: Callable[[Method], Downloads]) -> Downloads:
        if self.setup.scenario.eval.flops:
            with self._seeded(purpose):
                self.ledger.count("flops", flops.on_server(self.method, step))
        with self.timed("aggregate"), self._seeded(purpose):
            return step(self.method)

    def _deliver(self, downloads: Downloads) -> None:
        """A tensor that replaces an unused one, or an unused step, is counted in its place."""
        for client, message in downloads.items():
            unused = self._unused.setdefault(client, {})
            unused |= {name.removesuffix(STEP): tensor.nbytes for name, tensor in message.items()}
        with self.timed("download"):
            self.clients.call("receive", self.round, {c: (m,) for c, m in downloads.items()})

    def _evaluate(self, present: list[Member], when: str) -> None:
        if when != self.setup.scenario.eval.when:
            return
        round, every = self.round, self.setup.scenario.eval.every
        whole = {
            member.id: round == member.last
            for member in present
            if (every and round % every == 0)
            or member.goes_away_after(round)
            or member.returns_in(round)
        }
        with self.timed("evaluate"):
            arguments = {client: (self.setup.splits, final) for client, final in whole.items()}
            for client, splits in self.clients.call("score", round, dict(arguments)).items():
                for split, metrics in splits.items():
                    self.ledger.measure(client, split, metrics, final=whole[client])
                if whole[client]:
                    self._on_final(client, round)

    def _revisit_those_who_left(self) -> None:
        gone = [member for member in self.setup.members if member.last < self.round]
        for client, score in self._score_on_rejoining(gone).items():
            self.ledger.rejoin(client, score)

    def _score_on_rejoining(self, members: list[Member]) -> dict[int, float]:
        """What each would score if it rejoined now. No client changes, and no byte is counted."""
        with self.timed("evaluate"), self._seeded("welcome"):
            arguments = {
                member.id: (["test"], member.last <= self.round, self.method.welcome(member.id))
                for member in members
            }
            scores = self.clients.call("score", self.round, dict(arguments))
        return {client: splits["test"]["score"] for client, splits in scores.items()}

    def _call(self, action: str, members: Sequence[Member], *values: Any) -> dict[int, Any]:
        return self.clients.call(action, self.round, {member.id: values for member in members})

    def _seeded(self, purpose: str) -> Any:
        return seeded(self.setup.scenario.seed, f"server {purpose}", self.round)


def _bytes(messages: dict[int, Message]) -> int:
    return sum(tensor.nbytes for message in messages.values() for tensor in message.values())
