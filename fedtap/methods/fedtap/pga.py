"""Prototype-guided aggregation (§3.3): which prototypes a client attends to."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fedtap.methods.fedtap.settings import EitherSettings


class Attention(NamedTuple):
    """Each is N×M."""

    full: Tensor
    """α of Eq. 4."""
    selected: Tensor
    """Whether a prototype is in the client's subset S of Eq. 8."""
    sparse: Tensor
    """α̃ of Eq. 9: the softmax over the subset, and zero outside it."""

    def weights(self, selection: str) -> Tensor:
        """Over the `full` pool (Eq. 5), or `selective` (Eq. 9)."""
        return self.full if selection == "full" else self.sparse


def normalise(rows: Tensor, kind: str = "l2") -> Tensor:
    """Normalize of Eq. 3 and 7, or one of Table 10's alternatives. A zero row stays zero."""
    if kind == "min-max":
        low, high = rows.amin(-1, keepdim=True), rows.amax(-1, keepdim=True)
        return (rows - low) / (high - low).clamp(min=1e-12)
    return rows if kind == "none" else F.normalize(rows, p=1 if kind == "l1" else 2, dim=-1)


def cosines(left: Tensor, right: Tensor) -> Tensor:
    return normalise(left) @ normalise(right).T


def select(attention: Tensor, tau_k: float, top_k: int | None = None) -> Tensor:
    """Eq. 8: each row's fewest strongest entries that reach τ_k, or its k strongest (Table 13)."""
    weights, order = attention.sort(dim=1, descending=True, stable=True)
    if top_k is None:
        keep = F.pad(weights.cumsum(1)[:, :-1], (1, 0)) < tau_k
    else:
        keep = (torch.arange(weights.shape[1]) < top_k).expand_as(order)
    return torch.zeros_like(order, dtype=torch.bool).scatter(1, order, keep)


def attend(z: Tensor, prototypes: Tensor, settings: EitherSettings) -> Attention:
    logits = cosines(z, prototypes) / settings.temperature
    full = logits.softmax(1)
    selected = select(full.detach(), settings.tau_k, settings.top_k)
    return Attention(full, selected, logits.masked_fill(~selected, -torch.inf).softmax(1))
