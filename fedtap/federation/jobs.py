"""Everything that the round loop can ask of a client. A job is data, so it can go to an actor."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from fedtap.federation import flops
from fedtap.federation.client import Trained, on_cpu
from fedtap.federation.client_store import ClientStore
from fedtap.federation.tree import map_leaves
from fedtap.methods.messages import Message
from fedtap.problems.base import Metrics, Scoring

Answer_co = TypeVar("Answer_co", covariant=True)


class Job(Protocol[Answer_co]):
    def run(self, store: ClientStore, id: int, round: int) -> Answer_co: ...


class Receive(NamedTuple):
    message: Message
    ends_round: bool

    def run(self, store: ClientStore, id: int, round: int) -> None:
        with store.loaded(id, round) as client:
            client.receive(*self)


class Train(NamedTuple):
    leaves_updates: bool = False

    def run(self, store: ClientStore, id: int, round: int) -> Trained:
        with store.loaded(id, round) as client:
            return client.train(*self)


class ReadUpdate(NamedTuple):
    part: str
    where: slice
    less_start: bool

    def run(self, store: ClientStore, id: int, round: int) -> Tensor:
        state, (part, where, less_start) = store.states[id], self
        trained = state.unread[part][where]
        return (trained - state.start[part][where] if less_start else trained).cpu()


class Score(NamedTuple):
    splits: Sequence[str]
    when: Scoring
    download: Message | None = None
    """If given, a copy of the client receives this and is scored."""

    def run(self, store: ClientStore, id: int, round: int) -> dict[str, Metrics]:
        with store.loaded(id, round, keeps=not self.download) as client:
            if self.download:
                client.receive(self.download, ends_round=False)
            return client.score(self.splits, self.when)


class CountFlops(NamedTuple):
    """Of the coming round's training."""

    def run(self, store: ClientStore, id: int, round: int) -> float:
        with store.loaded(id, round, keeps=False) as client:
            return client.loader.shorten() * flops.count(client.train)


class GetModel(NamedTuple):
    """The weights and buffers of the network that is scored."""

    def run(self, store: ClientStore, id: int, round: int) -> dict[str, Tensor]:
        with store.loaded(id, round) as client:
            return on_cpu(client.scored.network.state_dict())


class GetState(NamedTuple):
    def run(self, store: ClientStore, id: int, round: int) -> Any:
        return store.lasting(id)


class SetState(NamedTuple):
    state: Any

    def run(self, store: ClientStore, id: int, round: int) -> None:
        store.park(id, map_leaves(torch.clone, self.state))


class Park(NamedTuple):
    """Take an absent client off the GPU."""

    def run(self, store: ClientStore, id: int, round: int) -> None:
        store.park(id, store.lasting(id))
