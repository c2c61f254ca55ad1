"""The server's side of a round: the method, as it sees the clients, and the shared heads."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from fedtap.federation.heads import SharedHeads
from fedtap.methods.base import Method
from fedtap.methods.messages import Message, Upload

Downloads = dict[int, Message]
LASTING = "state", "server_moments", "last_weights"
"""The attributes of the method that are checkpointed."""


class Aggregator:
    """A method that shares decoders sees each of a client's tasks. Any other sees the client."""

    def __init__(self, method: Method) -> None:
        self.method, self._heads = method, SharedHeads(method)
        per_task = "decoder" in method.shares or method.pooled
        self._seen_as = (lambda id: id) if per_task else method.federation.client_of

    def welcome(self, id: int) -> Message:
        return self.method.welcome(self._seen_as(id)) | self._heads.download(id)

    def restores(self, id: int) -> tuple[str, ...]:
        """The names of what this client is sure to be given whole, whenever it comes back."""
        cls = type(self.method)
        is_plain = cls.open_round is Method.open_round and cls.receive is Method.receive
        return tuple(self.welcome(id)) if is_plain else ()

    def open(self, method: Method, round: int, ids: Sequence[int], before: set[int]) -> Downloads:
        """`before` took part in the round before."""
        seen, known = self._distinct(ids), set(map(self._seen_as, before))
        downloads = method.open_round(round, seen, [id for id in seen if id not in known])
        return {
            id: downloads.get(self._seen_as(id), {})
            | ({} if id in before else self._heads.download(id))
            for id in ids
        }

    def take(self, uploads: Mapping[int, Upload], leads: Iterable[int]) -> None:
        """`leads` has, for each client, the task under whose name it trained."""
        self._heads.aggregate(uploads)
        arrived = {self._seen_as(id): uploads[id] for id in [*uploads, *leads]}
        self.method.arrived = dict(sorted(arrived.items()))
        self.method.last_weights |= {id: upload.weight for id, upload in arrived.items()}

    def aggregate(self, method: Method, round: int, ids: Sequence[int]) -> Downloads:
        downloads = method.aggregate(round, dict(method.arrived))
        return {id: downloads.get(self._seen_as(id), {}) | self._heads.download(id) for id in ids}

    def state(self) -> list[Any]:
        return [{name: getattr(self.method, name) for name in LASTING}, self._heads.state]

    def load_state(self, state: list[Any]) -> None:
        lasting, self._heads.state = state
        vars(self.method).update(lasting)

    def _distinct(self, ids: Iterable[int]) -> list[int]:
        return sorted(set(map(self._seen_as, ids)))
