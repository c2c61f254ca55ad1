"""Task-aware prototype learning (§3.4)."""

import torch
from torch import Tensor

from fedtap.methods.fedtap.pga import attend, normalise
from fedtap.methods.fedtap.settings import EitherSettings


def diversity(prototypes: Tensor) -> Tensor:
    """Eq. 10."""
    return (prototypes @ prototypes.T - torch.eye(len(prototypes))).square().sum()


def entropy(attention: Tensor) -> Tensor:
    """−Σ α log α over all clients. Eq. 11 is printed as its negative."""
    return -(attention * attention.clamp(min=1e-30).log()).sum()


def loss(z: Tensor, prototypes: Tensor, settings: EitherSettings, sparsity: float) -> Tensor:
    """Eq. 12, with the entropy weighted by `sparsity`."""
    prototypes = normalise(prototypes)
    spread = entropy(attend(z, prototypes, settings).sparse)
    return (
        settings.diversity_loss * diversity(prototypes) + settings.sparsity_loss * sparsity * spread
    )


@torch.enable_grad()
def descend(z: Tensor, prototypes: Tensor, settings: EitherSettings, sparsity: float) -> Tensor:
    """One step, after which the prototypes have unit length. It leaves z's gradient on z."""
    moving = prototypes.clone().requires_grad_()
    loss(z, moving, settings, sparsity).backward()
    assert moving.grad is not None
    return normalise(prototypes - settings.tpl_rate * moving.grad)
