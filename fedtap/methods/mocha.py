"""MOCHA (Smith et al., 2017): clients' models are coupled by a learned relationship Ω.

The objective is Σ L_i + (λ/2)·tr(VΩVᵀ), where V's columns are the encoders' offsets from their
common start. Clients descend it by gradient steps, each with the others held fixed.
"""

from collections.abc import Sequence

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.blocks.proximal import proximal
from fedtap.methods.messages import Message, Uploads
from fedtap.methods.personalised import Personalised
from fedtap.methods.vectors import combine, gram
from fedtap.models.learner import Batch
from fedtap.models.network import Output


def relationship(products: Tensor, ridge: float) -> Tensor:
    """Ω = S⁻¹, where S is (VᵀV + εI)^½ scaled to unit trace."""
    values, vectors = torch.linalg.eigh(products)
    roots = (values.clamp(min=0) + ridge * products.diagonal().mean() + 1e-12).sqrt()
    return vectors * (roots.sum() / roots) @ vectors.T


class MOCHA(Personalised):
    """Weights are never averaged: each client is pulled towards a centre that Ω gives it."""

    class Options(Personalised.Options):
        strength: NonNegativeFloat = 0.01
        """λ times the number of participants."""
        ridge: PositiveFloat = 0.001
        """ε, as a share of the offsets' mean squared length."""

    options: Options

    def open_round(
        self, round: int, participants: Sequence[int], arrivals: Sequence[int]
    ) -> dict[int, Message]:
        downloads = super().open_round(round, participants, arrivals)
        offsets = self.offsets(participants)
        omega = relationship(gram(offsets), self.options.ridge)
        pulls = (self.options.strength / len(offsets) * omega.diagonal()).float()
        shares = (-omega / omega.diagonal()[:, None]).fill_diagonal_(0)
        for client, pull, share in zip(participants, pulls, shares, strict=True):
            centre = combine(share, offsets).add_(self.initial["encoder"])
            downloads.setdefault(client, {}).update(centre=centre, pull=pull)
        return downloads

    def aggregate(self, round: int, uploads: Uploads) -> dict[int, Message]:
        self.follow(uploads)
        return {c: self.unite({c: upload}).get(c, {}) for c, upload in uploads.items()}

    def penalty(self, client: Client, batch: Batch, output: Output) -> Tensor:
        return client.memory["pull"] * proximal(client.learner, "encoder", client.memory["centre"])

    def train(self, client: Client) -> float:
        loss = super().train(client)
        client.memory.clear()  # the next round brings a new centre
        return loss
