"""Arithmetic on flat updates that never stacks them, so the server holds no second copy."""

from collections.abc import Sequence

import torch
from torch import Tensor

CHUNK = 1 << 16


def combine(weights: Tensor | Sequence[float], vectors: Sequence[Tensor]) -> Tensor:
    """Σ weight·vector, summed in order."""
    total = torch.zeros_like(vectors[0])
    for weight, vector in zip(map(float, weights), vectors, strict=True):
        if weight:
            total.add_(vector, alpha=weight)
    return total


def mean(vectors: Sequence[Tensor]) -> Tensor:
    return combine([1 / len(vectors)] * len(vectors), vectors)


def dot(one: Tensor, other: Tensor) -> float:
    """Unlike a BLAS product, it rounds the same wherever in memory the vectors lie."""
    pairs = zip(one.split(CHUNK), other.split(CHUNK), strict=True)
    return sum(float((a * b).sum()) for a, b in pairs)


def gram(vectors: Sequence[Tensor]) -> Tensor:
    """All inner products, N×N in float64."""
    total = torch.zeros(len(vectors), len(vectors), dtype=torch.float64)
    for pieces in zip(*(vector.split(CHUNK) for vector in vectors), strict=True):
        rows = torch.stack(pieces).double()
        total += rows @ rows.T
    return total
