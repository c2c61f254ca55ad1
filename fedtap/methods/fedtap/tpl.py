"""Task-aware prototype learning (§3.4)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fedtap.methods.fedtap.pga import attend, normalise
from fedtap.methods.fedtap.settings import FedTAPSettings


def diversity(prototypes: Tensor) -> Tensor:
    """Eq. 10."""
    return (prototypes @ prototypes.T - torch.eye(len(prototypes))).square().sum()


def entropy(attention: Tensor) -> Tensor:
    """−Σ α log α over all clients. Eq. 11 is printed as its negative."""
    return -(attention * attention.clamp(min=1e-30).log()).sum()


def alignment(z: Tensor, attention: Tensor, prototypes: Tensor) -> Tensor:
    """Σ cos(r, z) with the attention held constant. The paper has no such term."""
    return F.cosine_similarity(attention.detach() @ prototypes, z).sum()


def loss(z: Tensor, prototypes: Tensor, settings: FedTAPSettings) -> Tensor:
    """Eq. 12, less the weighted alignment."""
    prototypes = normalise(prototypes)
    attention = attend(z, prototypes, settings).sparse
    sign = 1 if settings.sparsity_sign == "entropy" else -1
    return (
        settings.diversity_loss * diversity(prototypes)
        + settings.sparsity_loss * sign * entropy(attention)
        - settings.alignment * alignment(z, attention, prototypes)
    )


@torch.enable_grad()
def learn(
    projected: Tensor, prototypes: Tensor, settings: FedTAPSettings, gram: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Gradient descent on the prototypes; `projected` is W·ΔW, N×d, before normalisation.

    Given `gram`, the updates' inner products, the projection W descends too. Its gradient is
    Gᵀ·ΔW, with G the gradient of `projected`, so `projected` moves by `gram`·G and no step needs
    W itself. Returns the prototypes, and the N×d matrix C with which W gains Cᵀ·ΔW.
    """
    change = torch.zeros_like(projected)
    for _ in range(settings.tpl_steps):
        moved = projected.clone() if gram is None else projected + gram @ change
        inputs = moved.requires_grad_(), prototypes.clone().requires_grad_()
        value = loss(normalise(moved, settings.normalisation), inputs[1], settings)
        by_projected, by_prototypes = torch.autograd.grad(value, inputs)
        prototypes = normalise(prototypes - settings.tpl_rate * by_prototypes)
        if gram is not None:
            change -= settings.tpl_rate * by_projected
    return prototypes, change
