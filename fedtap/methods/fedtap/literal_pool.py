"""The printed pool through one round: initialise, add and prune (§3.4, §3.5)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedtap.methods.fedtap import apa
from fedtap.methods.fedtap.pga import Attention, cosines, normalise
from fedtap.methods.fedtap.settings import LiteralFedTAPSettings


def initial(z: Tensor, direction: Tensor, epsilon: Tensor) -> Tensor:
    """One prototype per row of `epsilon`, from the rows of z in farthest-point order, cycling."""
    order = apa.farthest_points(z, direction, len(epsilon))
    return normalise(z[[order[m % len(order)] for m in range(len(epsilon))]] + epsilon)


def addition(z: Tensor, prototypes: Tensor, delta_add: float, epsilon: Tensor) -> Tensor:
    """Eq. 13 and 14: no row, or one new prototype."""
    calling = apa.unrepresented(z, prototypes, delta_add)
    return normalise(z[calling].mean(0) + epsilon) if calling.any() else prototypes[:0]


def obsolete(prototypes: Tensor, share: Tensor) -> Tensor:
    """Eq. 15: whether each prototype is both little used and isolated."""
    count = len(prototypes)
    if count == 1:
        return torch.tensor([False])
    others = cosines(prototypes, prototypes)[~torch.eye(count, dtype=torch.bool)].view(count, -1)
    threshold = others.mean() - others.std(correction=0)
    return (share < 1 / count) & (others.amax(1) < threshold)


@dataclass
class LiteralPool:
    """Each tensor has one row per prototype."""

    vectors: Tensor
    ids: Tensor
    added: Tensor
    """The round in which it was added."""
    next_id: int = 0

    @classmethod
    def empty(cls, d: int) -> "LiteralPool":
        none = torch.zeros(0, dtype=torch.int64)
        return cls(torch.zeros(0, d, dtype=torch.float64), none, none)

    def grow(
        self, z: Tensor, round: int, rng: np.random.Generator, settings: LiteralFedTAPSettings
    ) -> None:
        def noise(rows: int) -> Tensor:
            return torch.from_numpy(rng.standard_normal((rows, settings.d)))

        if not len(self.vectors):
            self._append(initial(z, noise(1), noise(settings.M)), round)
        if settings.adds:
            self._append(addition(z, self.vectors, settings.delta_add, noise(1)), round)

    def prune(
        self, attention: Attention, clients: list[int], round: int, settings: LiteralFedTAPSettings
    ) -> list[dict[str, Any]]:
        """Returns a row of the `prototypes` table for each prototype, the pruned ones included."""
        usage = apa.usage(attention.full)
        pruned = obsolete(self.vectors, usage) & settings.prunes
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
        self.added = self.added[~pruned]
        return rows

    def _append(self, vectors: Tensor, round: int) -> None:
        ids = self.next_id + torch.arange(len(vectors))
        self.next_id += len(vectors)
        self.vectors, self.ids = torch.cat([self.vectors, vectors]), torch.cat([self.ids, ids])
        self.added = torch.cat([self.added, torch.full_like(ids, round)])
