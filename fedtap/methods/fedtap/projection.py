"""Between a part's weight space and the prototypes' space, for one round's updates."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from fedtap.methods.fedtap.pga import cosines
from fedtap.methods.vectors import gram, mix


class Projection:
    projected: Tensor
    """W·ΔW of Eq. 3 and 7, N×d in float64."""

    def gram(self) -> Tensor | None:
        """The updates' inner products, if W is trained."""
        return None

    def train(self, change: Tensor) -> None:
        """Add `change`ᵀ·ΔW to W, if it is trained."""

    def back(self, r: Tensor, z: Tensor, fallback: Tensor) -> list[Tensor]:
        """A weight update for each row of r: the Wᵀ·r of Eq. 6 and 9."""
        raise NotImplementedError


class CountSketch:
    """Gives each weight one of d buckets and a sign, which keeps inner products on average."""

    def __init__(self, rng: np.random.Generator, weights: int, d: int) -> None:
        self.d = d
        # Buckets d to 2d − 1 are the negative halves of the first d.
        self.buckets = torch.from_numpy(rng.integers(2 * d, size=weights, dtype=np.int32))

    def __call__(self, updates: Sequence[Tensor]) -> Tensor:
        sums = torch.stack([self.buckets.bincount(update, 2 * self.d) for update in updates])
        return (sums[:, : self.d] - sums[:, self.d :]).double()


class Fitted(Projection):
    """Maps back by least squares over this round's updates, so the result is a mixture of them."""

    def __init__(self, updates: Sequence[Tensor], projected: Tensor, ridge: float) -> None:
        self.updates, self.projected, self.ridge = updates, projected, ridge

    def back(self, r: Tensor, z: Tensor, fallback: Tensor) -> list[Tensor]:
        return mix(mixture(r, z, self.ridge, fallback), self.updates)


def mixture(r: Tensor, z: Tensor, ridge: float, fallback: Tensor) -> Tensor:
    """Per row of r: (ZZᵀ + ridge·I)⁻¹·Z·r, cut at zero and scaled to sum to 1, or `fallback`."""
    return _shares(torch.linalg.solve(z @ z.T + ridge * torch.eye(len(z)), z @ r.T).T, fallback)


def _shares(weights: Tensor, fallback: Tensor) -> Tensor:
    weights = weights.clamp(min=0)
    total = weights.sum(1, keepdim=True)
    return torch.where(total > 0, weights / total, fallback)


class Cumulative(Projection):
    """Projects each client's whole displacement: its trained weights less the initial ones.

    One round's update is mostly noise, but the displacement keeps its direction, through an
    absence too. Mapping back mixes the weights of kin: the clients whose z is close to one's own.
    """

    def __init__(
        self, updates: Sequence[Tensor], moved: Sequence[Tensor], sketch: CountSketch, kin: float
    ) -> None:
        """`moved` holds the displacements, this round's updates included."""
        self.updates, self.moved, self.projected = updates, moved, sketch(moved)
        self.kin = cosines(self.projected, self.projected) >= kin
        self.kin.fill_diagonal_(True)

    def back(self, r: Tensor, z: Tensor, fallback: Tensor) -> list[Tensor]:
        """Each step leads from a client's round-start weights to its mixture of trained ones."""
        weights = _shares(cosines(r, z) * self.kin, fallback)
        steps = mix(weights - torch.eye(len(z)), self.moved)
        return [step.add_(update) for step, update in zip(steps, self.updates, strict=True)]

    def follow(self, steps: Sequence[Tensor], replacing: bool) -> None:
        """Move the displacements as clients move: by steps that replace or add to their updates."""
        for moved, step, update in zip(self.moved, steps, self.updates, strict=True):
            moved.add_(step - update if replacing else step)


class Dense(Projection):
    """The printed d×D matrix, which is changed in place."""

    def __init__(self, updates: Sequence[Tensor], matrix: Tensor) -> None:
        self.updates, self.matrix = torch.stack(list(updates)), matrix
        self.projected = (self.updates @ matrix.T).double()

    @staticmethod
    def initial(rng: np.random.Generator, weights: int, d: int) -> Tensor:
        """Rows of about unit length."""
        return torch.from_numpy(rng.standard_normal((d, weights), np.float32)).div_(weights**0.5)

    def gram(self) -> Tensor:
        return gram(list(self.updates))

    def train(self, change: Tensor) -> None:
        self.matrix.addmm_(change.float().T, self.updates)
        self.projected = self.projected + self.gram() @ change

    def back(self, r: Tensor, z: Tensor, fallback: Tensor) -> list[Tensor]:
        return list(r.float() @ self.matrix)
