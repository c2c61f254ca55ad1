"""A fixed random projection that stands in for the paper's d×D matrix (Eq. 7)."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

WEIGHTS_PER_TENSOR = 4096
"""Reading no more than this keeps a few large, noisy convolutions from drowning the rest."""


class Sketch:
    """Adds a sample of the weights, with random signs, into d buckets. Angles are roughly kept."""

    def __init__(self, rng: np.random.Generator, tensors: Iterable[slice], d: int) -> None:
        sizes = [(where.start, where.stop - where.start) for where in tensors]
        places = np.concatenate(
            [at + rng.choice(size, min(size, WEIGHTS_PER_TENSOR), False) for at, size in sizes]
        )
        self._d, self._places = d, torch.from_numpy(np.sort(places))
        self._signs = torch.from_numpy(rng.choice([-1.0, 1.0], len(places)))
        self._buckets = torch.from_numpy(rng.permutation(len(places)) % d)

    def __call__(self, updates: Sequence[Tensor]) -> Tensor:
        """N×d, in float64."""
        signed = (update[self._places] * self._signs for update in updates)
        return torch.stack([self._buckets.bincount(values, self._d) for values in signed])
