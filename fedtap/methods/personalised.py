"""The server's side of methods in which every client has an encoder of its own."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor

from fedtap.methods.base import Method
from fedtap.methods.messages import Message, Uploads
from fedtap.methods.vectors import combine, mean


class Personalised(Method):
    """Follows each client's encoder as its offset from the initial one.

    A newcomer takes the mean encoder of the other participants, or of all earlier clients if it
    finds nobody there. A returner keeps its own.
    """

    shares: tuple[str, ...] = ("encoder",)

    def prepare(self) -> None:
        self.state["offsets"] = {}

    def offsets(self, clients: Iterable[int]) -> list[Tensor]:
        """Change them in place."""
        return [self.state["offsets"][self.federation.client_of(client)] for client in clients]

    def follow(self, uploads: Uploads) -> None:
        """Move each offset as local training has moved the encoder."""
        for client, upload in uploads.items():
            self.state["offsets"][client].add_(upload["encoder"])

    def unite(self, uploads: Uploads) -> dict[int, Message]:
        """After `follow`: give these clients their mean encoder, with their updates optimised."""
        acts, shares = self.federation.server.acts, self.data_shares(uploads)
        if len(uploads) == 1 and not acts:
            return {}
        common = combine(shares, self.offsets(uploads))
        if acts:
            update = self.average("encoder", uploads)
            steps = [self.optimise("encoder", update, client, list(uploads)) for client in uploads]
            common += combine(shares, steps) - update
        for offset in self.offsets(uploads):
            offset.copy_(common)
        common += self.initial["encoder"]
        return {client: {"encoder": common} for client in uploads}

    def open_round(
        self, round: int, participants: Sequence[int], arrivals: Sequence[int]
    ) -> dict[int, Message]:
        known, initial = self.state["offsets"], self.initial["encoder"]
        clients = dict.fromkeys(map(self.federation.client_of, participants))
        newcomers = [id for id in arrivals if self.federation.client_of(id) not in known]
        if not newcomers:
            return {}
        others = self.offsets([client for client in clients if client in known] or known)
        offset = mean(others) if others else torch.zeros_like(initial)
        known.update({self.federation.client_of(id): offset.clone() for id in newcomers})
        offset += initial
        return {client: {"encoder": offset} for client in newcomers}
