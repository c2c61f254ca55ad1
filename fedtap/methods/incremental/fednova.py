"""FedNova (Wang et al., 2020): updates are averaged per local step, so none counts for more."""

from typing import Any

import torch
from torch import Tensor

from fedtap.methods.base import Message
from fedtap.methods.incremental.base import data_shares
from fedtap.methods.incremental.fedavg import FedAvg


class FedNova(FedAvg):
    """θ ← θ⁰ + (Σ p_i·a_i)·Σ p_i·Δ_i/a_i, with a_i the number of steps."""

    reports = (*FedAvg.reports, "steps")

    def weights(self, uploads: dict[int, Message]) -> Tensor:
        p, a = data_shares(uploads), torch.stack([upload["steps"] for upload in uploads.values()])
        return (p * a).sum() * p / a

    def upload(self, client: Any) -> Message:
        return super().upload(client) | {"steps": torch.tensor(client.steps)}
