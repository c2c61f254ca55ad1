"""One client's share of the training images, and what it draws from it in each round."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from fedtap.data.colour import Look
from fedtap.data.drift import Drift
from fedtap.seeding import generator

FAVOURITE_CONCENTRATION = 0.3
"""Of the Dirichlet draw that gives the class proportions toward which a client drifts."""


def cut(images: np.ndarray, size: int) -> list[np.ndarray]:
    """Batches whose sizes differ by one at most. None is a lone image, unless `size` is 1."""
    return np.array_split(images, max(1, min(-(-len(images) // size), len(images) // min(size, 2))))


def in_groups(orders: list[np.ndarray], pixels: int, most: int) -> Iterator[list[np.ndarray]]:
    """Batches of so many pixels each: as many at a time as fit in `most`, and at least one."""
    at_once = max(1, most // pixels)
    return (orders[first : first + at_once] for first in range(0, len(orders), at_once))


@dataclass(frozen=True)
class Shard:
    indices: np.ndarray
    classes: np.ndarray | None
    """Each image's dominant class, where `drift.classes` needs it."""
    drift: Drift
    seed: int
    client: int
    rounds: int

    def batches(
        self, round: int, size: int, epochs: int | None, draws: int, rng: Any = None
    ) -> list[np.ndarray]:
        """So many shuffled passes or, without `epochs`, so many draws in whole batches."""
        if not epochs:
            return np.split(self.draw(round, draws - draws % size), draws // size)
        rng = rng or generator(self.seed, "order", self.client, round)
        images = self.draw(round, len(self.indices)) if self._level(round) else self.indices
        return [some for _ in range(epochs) for some in cut(rng.permutation(images), size)]

    def draw(self, round: int, count: int) -> np.ndarray:
        """The round's images, in order. An image repeats only if it is expected more than once."""
        rng = generator(self.seed, "draw", self.client, round if self.drift.resample else 0)
        level = self._level(round)
        chances = np.full(len(self.indices), (1 - level) / len(self.indices))
        if level:
            chances += level * self._favourites()
        # Systematic sampling: evenly spaced points on the shuffled images' cumulative chances.
        order, points = rng.permutation(len(chances)), (rng.random() + np.arange(count)) / count
        drawn = self.indices[order[chances[order].cumsum()[:-1].searchsorted(points)]]
        return generator(self.seed, "order", self.client, round).permutation(drawn)

    def look(self, round: int) -> Look | None:
        level = self.drift.appearance.level(round, self.rounds) if self.drift.appearance else 0
        return Look.draw(generator(self.seed, "look", self.client), level) if level else None

    def _level(self, round: int) -> float:
        return self.drift.classes.level(round, self.rounds) if self.drift.classes else 0

    def _favourites(self) -> np.ndarray:
        """Each image's chance once the class proportions have drifted all the way."""
        assert self.classes is not None
        _, group, sizes = np.unique(self.classes, return_inverse=True, return_counts=True)
        rng = generator(self.seed, "favourites", self.client)
        return (rng.dirichlet([FAVOURITE_CONCENTRATION] * len(sizes)) / sizes)[group]
