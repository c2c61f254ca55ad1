"""A pool of prototypes through one round: initialise, add, learn, attend, prune."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedtap.methods.fedtap import apa, pga
from fedtap.methods.fedtap.settings import FedTAPSettings


@dataclass
class Pool:
    """Each tensor has one row per prototype."""

    vectors: Tensor
    ids: Tensor
    added: Tensor
    """The round in which it was added."""
    selected: Tensor
    """The last round in which a client selected it, or it was added."""
    next_id: int = 0

    @classmethod
    def empty(cls, d: int) -> "Pool":
        none = torch.zeros(0, dtype=torch.int64)
        return cls(torch.zeros(0, d, dtype=torch.float64), none, none, none)

    def grow(
        self, z: Tensor, round: int, rng: np.random.Generator, settings: FedTAPSettings
    ) -> None:
        def noise(rows: int) -> Tensor:
            return apa.noise(rng, rows, settings.d, settings.noise)

        if not len(self.vectors):
            self._append(apa.initial(z, noise(1), noise(settings.M)), round)
        if settings.apa and settings.addition:
            self._append(apa.addition(z, self.vectors, settings.delta_add, noise(1)), round)

    def prune(
        self,
        attention: pga.Attention,
        clients: list[int],
        round: int,
        patience: float,
        settings: FedTAPSettings,
    ) -> list[dict[str, Any]]:
        """Returns a row of the `prototypes` table for each prototype, the pruned ones included."""
        usage = apa.usage(attention.full)
        self.selected = torch.where(attention.selected.any(0), round, self.selected)
        pruned = apa.obsolete(self.vectors, usage) | (round - self.selected >= patience)
        pruned &= settings.apa and settings.pruning
        if pruned.all():
            pruned[usage.argmax()] = False
        rows = [
            {
                "prototype": int(self.ids[m]),
                "added": int(self.added[m]) == round,
                "pruned": bool(pruned[m]),
                "usage": float(usage[m]),
                "clients": [c for c, chose in zip(clients, chosen, strict=True) if chose],
                "vector": self.vectors[m],
            }
            for m, chosen in enumerate(attention.selected.T.tolist())
        ]
        self.vectors, self.ids = self.vectors[~pruned], self.ids[~pruned]
        self.added, self.selected = self.added[~pruned], self.selected[~pruned]
        return rows

    def _append(self, vectors: Tensor, round: int) -> None:
        ids = self.next_id + torch.arange(len(vectors))
        self.next_id += len(vectors)
        self.vectors, self.ids = torch.cat([self.vectors, vectors]), torch.cat([self.ids, ids])
        self.added = torch.cat([self.added, torch.full_like(ids, round)])
        self.selected = torch.cat([self.selected, torch.full_like(ids, round)])
