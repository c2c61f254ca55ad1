"""Adaptive prototype allocation (§3.5): which clients call for prototypes, and for how many."""

import torch
from torch import Tensor

from fedtap.methods.fedtap.pga import cosines


def unrepresented(z: Tensor, prototypes: Tensor, delta_add: float) -> Tensor:
    """Eq. 13, as a mask. A zero row has no direction to represent."""
    return (cosines(z, prototypes).amax(1) < delta_add) & z.any(1)


def farthest_points(z: Tensor, direction: Tensor, most: int) -> list[int]:
    """Rows that are as unlike each other as can be, from the one nearest to `direction`."""
    order = [int(cosines(z, direction).argmax())]
    nearest = z.new_full((len(z),), -torch.inf)
    while len(order) < min(len(z), most):
        nearest = nearest.maximum(cosines(z, z[order[-1:]])[:, 0])
        nearest[order[-1]] = torch.inf
        order.append(int(nearest.argmin()))
    return order


def clusters(z: Tensor, most: int) -> list[list[int]]:
    """The rows, each with the nearest of `most` farthest points."""
    seeds = farthest_points(z, z.mean(0, keepdim=True), most)
    nearest = cosines(z, z[seeds]).argmax(1)
    return [(nearest == seed).nonzero()[:, 0].tolist() for seed in nearest.unique()]


def merged(groups: list[list[int]], rows: Tensor, threshold: float) -> list[list[int]]:
    """Joins the two groups whose sums of rows are most alike, until no cosine is that high."""
    groups, sums = list(groups), [rows[group].sum(0) for group in groups]
    while len(groups) > 1:
        similarity = cosines(torch.stack(sums), torch.stack(sums)).fill_diagonal_(-torch.inf)
        if similarity.max() < threshold:
            break
        first, second = sorted(divmod(int(similarity.argmax()), len(groups)))
        groups[first] = sorted(groups[first] + groups.pop(second))
        sums[first] = sums[first] + sums.pop(second)
    return groups


def usage(attention: Tensor) -> Tensor:
    """ũ of Eq. 15: each prototype's share of all attention."""
    return attention.sum(0) / attention.sum()
