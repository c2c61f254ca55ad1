"""Everything that the round loop can ask of a client. A job is data, so it can go to an actor."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from hashlib import sha256
from typing import Any, NamedTuple, Protocol, TypeVar

import torch
from torch import Tensor

from fedtap.federation import flops
from fedtap.federation.client import Client, Trained, on_cpu
from fedtap.federation.client_store import ClientStore
from fedtap.federation.tree import map_leaves
from fedtap.methods.messages import Message
from fedtap.problems.base import Metrics, Scoring

Answer_co = TypeVar("Answer_co", covariant=True)
Together = dict[int, tuple[int, ...]]
"""For each participant, all the tasks that its client trains in the round, the oldest first."""


class Job(Protocol[Answer_co]):
    def run(self, store: ClientStore, id: int, round: int) -> Answer_co: ...


class Receive(NamedTuple):
    message: Message
    ends_round: bool

    def run(self, store: ClientStore, id: int, round: int) -> None:
        with store.loaded(id, round) as client:
            client.receive(*self)


class Inherit(NamedTuple):
    """Take over the encoder from another of the client's tasks."""

    source: int

    def run(self, store: ClientStore, id: int, round: int) -> None:
        with store.loaded(self.source, round, keeps=False) as old, store.loaded(id, round) as new:
            new.inherit(old)


@contextmanager
def _all_loaded(
    store: ClientStore, ids: Sequence[int], round: int, keeps: bool = True
) -> Iterator[list[Client]]:
    with ExitStack() as stack:
        yield [stack.enter_context(store.loaded(id, round, keeps)) for id in ids]


class Train(NamedTuple):
    together: tuple[int, ...]
    leaves_updates: bool = False

    def run(self, store: ClientStore, id: int, round: int) -> Trained:
        """Whichever of a client's tasks is asked first trains them all."""
        if id not in store.trained:
            with _all_loaded(store, self.together, round) as (first, *beside):
                outcomes = first.train(self.leaves_updates, beside)
            store.trained.update(zip(self.together, outcomes, strict=True))
        return store.trained.pop(id)


class ReadUpdate(NamedTuple):
    part: str
    where: slice
    less_start: bool

    def run(self, store: ClientStore, id: int, round: int) -> Tensor:
        state, (part, where, less_start) = store.states[id], self
        trained = state.unread[part][where]
        return (trained - state.start[part][where] if less_start else trained).cpu()


class Welcome(NamedTuple):
    """What a client would go through if it took part now."""

    download: Message
    predecessor: int | None = None


@contextmanager
def _welcomed(store: ClientStore, id: int, round: int, welcome: Welcome | None) -> Iterator[Client]:
    """The client as it is, or a copy of it that has had this welcome."""
    with store.loaded(id, round, keeps=welcome is None) as client:
        if welcome and welcome.predecessor is not None:
            with store.loaded(welcome.predecessor, round, keeps=False) as old:
                client.inherit(old)
        if welcome and welcome.download:
            client.receive(welcome.download, ends_round=False)
        yield client


class Score(NamedTuple):
    splits: Sequence[str]
    when: Scoring
    welcome: Welcome | None = None

    def run(self, store: ClientStore, id: int, round: int) -> dict[str, Metrics]:
        """Clients that hold one global model are scored only once."""
        with _welcomed(store, id, round, self.welcome) as client:
            if not self.when.aggregated:
                return client.score(self.splits, self.when)
            images = store.problem.scored_on(store.problem.members[id])
            key = images, tuple(self.splits), self.when, _digest(client.scored.state())
            if key != store.last_score[0]:
                store.last_score = key, client.score(self.splits, self.when)
            return deepcopy(store.last_score[1])


class ScoreConstant(NamedTuple):
    def run(self, store: ClientStore, id: int, round: int) -> Metrics:
        return store.problem.score_constant(store.problem.members[id], store.device)


def _digest(state: dict[str, Any]) -> bytes:
    digest = sha256()
    for name, tensor in {"": state["weights"], **state["buffers"]}.items():
        if not name.endswith("num_batches_tracked"):
            digest.update(tensor.cpu().flatten().contiguous().view(torch.uint8).numpy().data)
    return digest.digest()


class CountFlops(NamedTuple):
    """Of the coming round's training. A client's first task answers for all of them."""

    together: tuple[int, ...]

    def run(self, store: ClientStore, id: int, round: int) -> float:
        if id != self.together[0]:
            return 0
        with _all_loaded(store, self.together, round, keeps=False) as (first, *beside):
            return first.loader.shorten() * flops.count(lambda: first.train(False, beside))


class GetModel(NamedTuple):
    """The weights and buffers of the network that is scored."""

    welcome: Welcome | None = None

    def run(self, store: ClientStore, id: int, round: int) -> dict[str, Tensor]:
        with _welcomed(store, id, round, self.welcome) as client:
            return on_cpu(client.scored.network.state_dict())


class GetState(NamedTuple):
    def run(self, store: ClientStore, id: int, round: int) -> Any:
        return store.lasting(id)


class GetKeysRead(NamedTuple):
    """The method's settings that the clients in this one's process have used so far."""

    def run(self, store: ClientStore, id: int, round: int) -> list[str]:
        return list(store.keys_read)


class SetState(NamedTuple):
    state: Any

    def run(self, store: ClientStore, id: int, round: int) -> None:
        store.park(id, self.state and map_leaves(torch.clone, self.state))


class Park(NamedTuple):
    """Take a client off the device until its next round. With nothing private, it is dropped."""

    restored: tuple[str, ...] = ()
    """The names of what it will then download."""

    def run(self, store: ClientStore, id: int, round: int) -> bool:
        """Whether it was dropped."""
        is_stateless = bool(self.restored) and store.has_only(id, self.restored)
        store.park(id, None if is_stateless else store.lasting(id))
        return is_stateless
