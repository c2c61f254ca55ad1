"""What travels between a client and the server."""

from collections import UserDict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from fedtap.methods.vectors import combine

Message = dict[str, Tensor]
"""Treat what you receive, and what you have sent, as read-only."""
Uploads = Mapping[int, Any]
"""Each participant's `Upload`, in client order. Any other message does where one is taken."""

STEP = ".step"
"""A download named `PART.step` is added to the weights with which the client began the round."""
STATISTICS = ".statistics"
"""A download named `PART.statistics` replaces that part's batch-norm means and variances."""

PIECE_BYTES = 1 << 28
"""Of all clients together. A larger round's updates stay with the clients until they are read."""
ALIGNMENT = 1 << 10
"""Pieces begin at its multiples, so that vector instructions round as they do on the whole."""


class Remote(NamedTuple):
    """Where an upload's updates still lie."""

    client: int
    sizes: dict[str, int]
    starts: dict[str, Tensor]
    """The weights that the client began with, where the server has them too."""
    read: Callable[[Sequence[int], str, slice, bool], list[Tensor]]
    """Fetches a piece of some clients' trained weights of a part: less their start, if asked."""


class Upload(UserDict[str, Tensor]):
    """The message that `Method.upload` returned, with what fedtap adds to it."""

    weight: float = 1
    """The number of images behind it."""
    statistics: Mapping[str, Tensor] = {}
    """Of each shared part's batch norm, where the method shares them and training changes them."""
    length: float = 0
    """Of the encoder's update, where the server's optimiser needs it."""
    head: Tensor | None = None
    """The trained head, with `server.average_heads`."""
    sizes: Mapping[str, int] = {}
    """The bytes of all this as it was sent, by name."""
    remote: Remote | None = None

    @cached_property
    def data(self) -> Message:  # type: ignore[override]
        """Reached only if the message was left with the client."""
        assert self.remote
        (client, sizes, _, read), self.remote = self.remote, None
        return {part: read([client], part, slice(None), True)[0] for part in sizes}

    def leave_at(self, remote: Remote) -> None:
        self.remote = remote
        del self.data


def weighted_sum(weights: Sequence[float], messages: Sequence[Any], name: str) -> Tensor:
    """Updates that are still with their clients are summed in pieces, to the same bits."""
    remotes: list[Any] = [getattr(message, "remote", None) for message in messages]
    if not all(remote and name in remote.sizes for remote in remotes):
        return combine(weights, [message[name] for message in messages])
    _, sizes, starts, read = remotes[0]
    # Subtracting here, within the sum, saves every client a pass over its weights.
    start = starts.get(name) if len({id(r.starts.get(name)) for r in remotes}) == 1 else None
    clients, total = [remote.client for remote in remotes], torch.empty(sizes[name])
    length = ALIGNMENT * max(1, PIECE_BYTES // (4 * ALIGNMENT * len(clients)))
    places = [slice(first, first + length) for first in range(0, len(total), length)]
    with ThreadPoolExecutor(1) as courier:  # the next piece travels while this one is summed
        coming = courier.submit(read, clients, name, places[0], start is None)
        for where, following in zip(places, [*places[1:], None], strict=True):
            pieces = coming.result()
            if following:
                coming = courier.submit(read, clients, name, following, start is None)
            combine(weights, pieces, None if start is None else start[where], total[where])
    return total
