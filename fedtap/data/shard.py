"""One client's share of the training images, and what it draws from it in each round."""

from dataclasses import dataclass

import numpy as np

from fedtap.data.colour import Look
from fedtap.data.drift import Drift
from fedtap.seeding import generator

FAVOURITE_CONCENTRATION = 0.3
"""Of the Dirichlet draw that gives the class proportions toward which a client drifts."""


@dataclass(frozen=True)
class Shard:
    indices: np.ndarray
    classes: np.ndarray | None
    """Each image's dominant class, where `drift.classes` needs it."""
    drift: Drift
    seed: int
    client: int
    rounds: int

    def draw(self, round: int, count: int) -> np.ndarray:
        """The round's images, in order. None repeats unless all are used or classes drift."""
        rng = generator(self.seed, "draw", self.client, round if self.drift.resample else 0)
        level = self.drift.classes.level(round, self.rounds) if self.drift.classes else 0
        if level:
            chances = (1 - level) / len(self.indices) + level * self._favourites()
            drawn = rng.choice(self.indices, count, p=chances)
        else:
            passes = -(-count // len(self.indices))
            drawn = np.concatenate([rng.permutation(self.indices) for _ in range(passes)])[:count]
        return generator(self.seed, "order", self.client, round).permutation(drawn)

    def look(self, round: int) -> Look | None:
        level = self.drift.appearance.level(round, self.rounds) if self.drift.appearance else 0
        return Look.draw(generator(self.seed, "look", self.client), level) if level else None

    def _favourites(self) -> np.ndarray:
        """Each image's chance once the class proportions have drifted all the way."""
        assert self.classes is not None
        _, group, sizes = np.unique(self.classes, return_inverse=True, return_counts=True)
        rng = generator(self.seed, "favourites", self.client)
        return (rng.dirichlet([FAVOURITE_CONCENTRATION] * len(sizes)) / sizes)[group]
