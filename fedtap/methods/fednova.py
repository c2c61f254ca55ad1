"""FedNova (Wang et al., 2020): updates are averaged per local step, so none counts for more."""

import torch
from torch import Tensor

from fedtap.methods.base import Client
from fedtap.methods.fedavg import FedAvg
from fedtap.methods.messages import Message, Uploads
from fedtap.methods.vectors import combine


class FedNova(FedAvg):
    """θ ← θ⁰ + (Σ p_i·a_i)·Σ p_i·Δ_i/a_i, where a_i counts how often the gradients were added."""

    reports = ("steps",)

    def merge(self, round: int, part: str, uploads: Uploads) -> Tensor:
        p = torch.tensor(self.data_shares(uploads), dtype=torch.float64)
        a = torch.stack([upload["steps"] for upload in uploads.values()])
        return combine((p * a).sum() * p / a, [upload[part] for upload in uploads.values()])

    def upload(self, client: Client) -> Message:
        """A momentum ρ that starts afresh adds a gradient (1 − ρᵏ)/(1 − ρ) times in k steps."""
        train, left = self.federation.train, torch.arange(client.steps).double() + 1
        rho = train.momentum if train.reset_optimizer else 0
        return super().upload(client) | {"steps": ((1 - rho**left) / (1 - rho)).sum()}
