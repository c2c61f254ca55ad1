"""Reads clients' weights a piece at a time, so that a large round's uploads never pile up."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from torch import Tensor

from fedtap.federation.host import Clients
from fedtap.methods.base import Method

PIECE_BYTES = 1 << 28
"""Of all clients together."""
ALIGNMENT = 1 << 10
"""Pieces begin at its multiples, so that vector instructions round as they do on the whole."""


def bytes_up(method: Method, participants: int) -> int:
    """Of a round that is to be read in pieces; 0 if its uploads travel whole."""
    if not method.takes_pieces:
        return 0
    total = participants * sum(method.initial[part].nbytes for part in method.shares)
    return total if total > PIECE_BYTES else 0


def read(
    method: Method, clients: Clients, round: int, part: str, members: list[int]
) -> Iterator[tuple[slice, list[Tensor]]]:
    """The next piece is on its way while the caller works on this one."""
    whole = method.initial[part]
    length = ALIGNMENT * max(1, PIECE_BYTES // (ALIGNMENT * len(members) * whole.element_size()))

    def fetch(first: int) -> tuple[slice, list[Tensor]]:
        piece = slice(first, first + length)
        return piece, [
            *clients.call("piece", round, dict.fromkeys(members, (part, piece))).values()
        ]

    with ThreadPoolExecutor(1) as courier:
        coming = courier.submit(fetch, 0)
        for first in range(length, len(whole), length):
            arrived, coming = coming.result(), courier.submit(fetch, first)
            yield arrived
        yield coming.result()
