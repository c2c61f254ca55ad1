"""Adaptive prototype allocation (§3.5), and the first prototypes."""

import numpy as np
import torch
from torch import Tensor

from fedtap.methods.fedtap.pga import cosines, normalise

SMALL_NOISE_NORM = 0.1


def noise(rng: np.random.Generator, rows: int, d: int, size: str) -> Tensor:
    """ε: N(0, I) if `unit`; if `small`, scaled to a norm of about 0.1."""
    scale = 1 if size == "unit" else SMALL_NOISE_NORM / d**0.5
    return torch.from_numpy(scale * rng.standard_normal((rows, d)))


def initial(z: Tensor, direction: Tensor, epsilon: Tensor) -> Tensor:
    """One prototype per row of `epsilon`, from the rows of z in farthest-point order, cycling.

    The first is the row nearest to `direction`, so that the order of clients does not matter.
    """
    order = [int(cosines(z, direction).argmax())]
    similarity = cosines(z, z)
    while len(order) < min(len(z), len(epsilon)):
        nearest = similarity[:, order].amax(1)
        nearest[order] = torch.inf
        order.append(int(nearest.argmin()))
    return normalise(z[[order[m % len(order)] for m in range(len(epsilon))]] + epsilon)


def addition(z: Tensor, prototypes: Tensor, delta_add: float, epsilon: Tensor) -> Tensor:
    """Eq. 13 and 14: no row, or one new prototype. A zero update has no direction to represent."""
    unrepresented = (cosines(z, prototypes).amax(1) < delta_add) & z.any(1)
    if not unrepresented.any():
        return prototypes[:0]
    return normalise(z[unrepresented].mean(0) + epsilon)


def usage(attention: Tensor) -> Tensor:
    """ũ of Eq. 15: each prototype's share of all attention."""
    return attention.sum(0) / attention.sum()


def obsolete(prototypes: Tensor, share: Tensor) -> Tensor:
    """Eq. 15: whether each prototype is both little used and isolated."""
    count = len(prototypes)
    if count == 1:
        return torch.tensor([False])
    others = cosines(prototypes, prototypes)[~torch.eye(count, dtype=torch.bool)].view(count, -1)
    threshold = others.mean() - others.std(correction=0)
    return (share < 1 / count) & (others.amax(1) < threshold)
