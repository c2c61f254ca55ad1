"""Arithmetic on flat updates that never stacks them whole, so the server holds no second copy."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor

CHUNK = 1 << 16
CACHED = 1 << 18
"""A sum is built this many numbers at a time, so that they stay in the cache between terms."""
THREADS = min(4, os.cpu_count() or 1)
"""Share a long sum's pieces, on the cores of the waiting clients. They change no bit."""


def combine(weights: Tensor | Sequence[float], vectors: Sequence[Tensor]) -> Tensor:
    """Σ weight·vector, summed in order."""
    total = torch.empty_like(vectors[0], memory_format=torch.contiguous_format)
    terms = [(float(w), vector.flatten()) for w, vector in zip(weights, vectors, strict=True) if w]

    def fill(first: int) -> None:
        piece = total.view(-1)[first : first + CACHED].zero_()
        for weight, vector in terms:
            piece.add_(vector[first : first + CACHED], alpha=weight)

    starts = range(0, total.numel(), CACHED)
    with ThreadPoolExecutor(THREADS) as pool:
        list((pool.map if len(starts) > 4 * THREADS else map)(fill, starts))
    return total


def mix(weights: Tensor, vectors: Sequence[Tensor]) -> list[Tensor]:
    """One `combine` per row of `weights`, in a single pass over the vectors."""
    if len(weights) == 1:
        return [combine(weights[0], vectors)]
    weights, mixed = weights.to(vectors[0]), vectors[0].new_empty(len(weights), len(vectors[0]))
    for result, rows in zip(mixed.split(CHUNK, dim=1), _stacked(vectors), strict=True):
        result.copy_(weights @ rows)
    return list(mixed)


def mean(vectors: Sequence[Tensor]) -> Tensor:
    return combine([1 / len(vectors)] * len(vectors), vectors)


def dot(one: Tensor, other: Tensor) -> float:
    """Unlike a BLAS product, it rounds the same wherever in memory the vectors lie."""
    pairs = zip(one.split(CHUNK), other.split(CHUNK), strict=True)
    return sum(float((a * b).sum()) for a, b in pairs)


def gram(vectors: Sequence[Tensor]) -> Tensor:
    """All inner products, N×N in float64."""
    total = torch.zeros(len(vectors), len(vectors), dtype=torch.float64)
    for rows in map(Tensor.double, _stacked(vectors)):
        total += rows @ rows.T
    return total


def _stacked(vectors: Sequence[Tensor]) -> Iterator[Tensor]:
    """The N×D matrix of the vectors, a few columns at a time."""
    return map(torch.stack, zip(*(vector.split(CHUNK) for vector in vectors), strict=True))
