"""Arithmetic on flat updates that never stacks them whole, so the server holds no second copy."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from fedtap import threads
from fedtap.models.flat import CHUNK

CACHED = 1 << 18
"""A sum is built this many numbers at a time, so that they stay in the cache between terms."""
THREADED = 1 << 22
"""On a shorter sum, threads mostly wait for each other."""


def combine(
    weights: Tensor | Sequence[float],
    vectors: Sequence[Tensor],
    origin: Tensor | None = None,
    out: Tensor | None = None,
) -> Tensor:
    """Σ weight·(vector − origin), summed in order."""
    total = vectors[0].new_empty(vectors[0].shape) if out is None else out
    terms = [(float(w), vector.flatten()) for w, vector in zip(weights, vectors, strict=True) if w]

    def fill(first: int) -> None:
        piece = slice(first, first + CACHED)
        result = total.view(-1)[piece].zero_()
        for weight, vector in terms:
            term = vector[piece] if origin is None else vector[piece] - origin[piece]
            result.add_(term, alpha=weight)

    threads.each(fill, range(0, total.numel(), CACHED), total.numel() > THREADED)
    return total


def mean(vectors: Sequence[Tensor]) -> Tensor:
    return combine([1 / len(vectors)] * len(vectors), vectors)


def gram(vectors: Sequence[Tensor]) -> Tensor:
    """All inner products, N×N in float64."""
    total = torch.zeros(len(vectors), len(vectors), dtype=torch.float64)
    for rows in map(Tensor.double, _stacked(vectors)):
        total += rows @ rows.T
    return total


def _stacked(vectors: Sequence[Tensor]) -> Iterator[Tensor]:
    """The N×D matrix of the vectors, a few columns at a time."""
    return map(torch.stack, zip(*(vector.split(CHUNK) for vector in vectors), strict=True))
