"""The prototypes, each with a decoder, and the mixture of them that each client was last given."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, TypedDict

import torch
from torch import Tensor

from fedtap.methods.fedtap import apa
from fedtap.methods.vectors import combine

Mixture = dict[int, float]
"""Weights that sum to 1, by prototype."""
INITIAL = -1
"""In a mixture, the decoder from which every client begins."""


class Prototype(TypedDict):
    decoder: Tensor
    sketch: Tensor
    """Of the sum of the updates that have made the decoder."""
    experience: float
    """How many clients' rounds those were."""
    origin: Tensor
    """The sketch with which it was added."""


@dataclass
class Pool:
    initial: Prototype
    prototypes: dict[int, Prototype] = field(default_factory=dict)
    mixtures: dict[int, Mixture] = field(default_factory=dict)
    """By client, the absent ones too."""
    next_id: int = 0

    @classmethod
    def empty(cls, decoder: Tensor, d: int) -> "Pool":
        zero = torch.zeros(d, dtype=torch.float64)
        return cls(Prototype(decoder=decoder, sketch=zero, experience=0, origin=zero))

    def stacked(self, name: Literal["sketch", "origin"]) -> Tensor:
        return torch.stack([prototype[name] for prototype in self.prototypes.values()])

    def decoder_of(self, clients: Mapping[int, float]) -> Tensor:
        """The mean of these clients' mixtures of decoders, by these shares."""
        terms = (
            (id, share * weight)
            for client, share in clients.items()
            for id, weight in self._mixture_of(client).items()
        )
        return self._mix("decoder", _summed(terms))

    def sketch_of(self, client: int) -> Tensor:
        return self._mix("sketch", self._mixture_of(client))

    def add(self, sketch: Tensor) -> int:
        self.prototypes[self.next_id] = self.initial | {"sketch": sketch, "origin": sketch}
        self.next_id += 1
        return self.next_id - 1

    def merge(self, threshold: float) -> None:
        """Prototypes that are this alike become the oldest of them, weighted by experience."""
        ids, sketches = list(self.prototypes), self.stacked("sketch")
        for group in apa.merged([[m] for m in range(len(ids))], sketches, threshold):
            if len(group) > 1:
                self._unite([ids[m] for m in group])

    def prune(self) -> None:
        """Drops those that are in no client's mixture. An absent client's stay."""
        used = set().union(*self.mixtures.values())
        self.prototypes = {id: own for id, own in self.prototypes.items() if id in used}

    def _unite(self, ids: list[int]) -> None:
        experience = {id: self.prototypes[id]["experience"] for id in ids}
        total = sum(experience.values())
        shares = {id: own / total if total else 1 / len(ids) for id, own in experience.items()}
        decoder, sketch = self._mix("decoder", shares), self._mix("sketch", shares)
        self.prototypes[ids[0]].update({"decoder": decoder, "sketch": sketch, "experience": total})
        for id in ids[1:]:
            del self.prototypes[id]
        for client, mixture in self.mixtures.items():
            terms = ((ids[0] if id in shares else id, weight) for id, weight in mixture.items())
            self.mixtures[client] = _summed(terms)

    def _mixture_of(self, client: int) -> Mixture:
        return self.mixtures.get(client, {INITIAL: 1.0})

    def _mix(self, name: Literal["decoder", "sketch"], mixture: Mixture) -> Tensor:
        """A single prototype's tensor is not copied, so none is ever changed in place."""
        tensors = [(self.initial if id == INITIAL else self.prototypes[id])[name] for id in mixture]
        return combine([*mixture.values()], tensors) if len(tensors) > 1 else tensors[0]


def _summed(terms: Iterable[tuple[int, float]]) -> Mixture:
    mixture: Mixture = defaultdict(float)
    for id, weight in terms:
        mixture[id] += weight
    return {id: weight for id, weight in mixture.items() if weight}
