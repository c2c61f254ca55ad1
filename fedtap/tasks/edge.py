"""Edges: weighted binary cross-entropy, and the F-measure at the optimal data set scale."""

from concurrent.futures import ThreadPoolExecutor
from math import log

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fedtap.tasks.base import Meter, Task
from fedtap.tasks.boundary import count_matches
from fedtap.tasks.label import IGNORE
from fedtap.tasks.pooling import PooledMeter, binary_loss, f_measure, log_frequencies

EDGE_WEIGHT = 0.95
"""Of an edge pixel in the loss; any other pixel has the remainder."""
JOB_PIXELS = 2**18
"""Small images are scored in stacks of about this size, to share the cost of each NumPy call."""


class Edge(Task):
    class Options(Task.Options):
        weight: float = Field(default=50.0, gt=0)

    metric = "odsF"
    outputs = 1

    def loss(self, prediction: Tensor, target: Tensor) -> Tensor:
        return binary_loss(prediction.squeeze(1), target, background=1 - EDGE_WEIGHT)

    def prior(self, labels: Tensor) -> Tensor:
        return log_frequencies(labels, 2).diff() + log(EDGE_WEIGHT / (1 - EDGE_WEIGHT))

    def constant(self, prior: Tensor) -> Tensor:
        """A flat map has no ridges, so it marks no edge."""
        return torch.full_like(prior, -100)

    def meter(self, thresholds: int = 99, threads: int = 1) -> Meter:
        return OdsF(self.label.max_distance, thresholds, threads)


class OdsF(PooledMeter):
    """Images wait, as bytes, until every thread has several jobs or the score is asked for."""

    keys = ("odsF", "score")

    def __init__(self, max_distance: float, thresholds: int, threads: int) -> None:
        super().__init__()
        self.max_distance, self.thresholds, self.threads = max_distance, thresholds, threads
        self.waiting: dict[torch.Size, list[np.ndarray]] = {}
        """By image size: 2×H×W pairs of edge strength and target."""
        self.waiting_pixels = 0

    def count(self, prediction: Tensor, target: Tensor) -> tuple[Tensor, np.ndarray | int]:
        strength = prediction.squeeze(1).sigmoid().mul_(255).round_().to(torch.uint8)
        pairs = torch.stack((strength, target), dim=1).cpu().numpy()
        self.waiting.setdefault(target.shape[1:], []).extend(pairs)
        self.waiting_pixels += target.numel()
        due = self.waiting_pixels >= 16 * JOB_PIXELS * self.threads
        return (target != IGNORE).count_nonzero(), self._score_waiting() if due else 0

    def metrics(self) -> tuple[float, ...]:
        self.sums = self.sums + self._score_waiting()
        best = 100 * f_measure(*self.sums).max()
        return best, best

    def _score_waiting(self) -> np.ndarray | int:
        """Matched, predicted and true pixels at each threshold."""
        jobs = []
        for size, pairs in self.waiting.items():
            step = max(1, JOB_PIXELS // size.numel())
            jobs += [pairs[start : start + step] for start in range(0, len(pairs), step)]
        self.waiting, self.waiting_pixels = {}, 0
        with ThreadPoolExecutor(self.threads) as pool:
            return sum(pool.map(self._score, jobs))

    def _score(self, pairs: list[np.ndarray]) -> np.ndarray:
        strength, target = np.stack(pairs, axis=1)
        return count_matches(strength, target, self.thresholds, self.max_distance)
