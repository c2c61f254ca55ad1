"""The losses and scores that a contender computed, and whether they are fedtap's."""

from statistics import fmean
from typing import NamedTuple

Values = dict[str, float]
"""One trial's, by `key`."""
Outcome = dict[str, Values]
"""By trial."""
METRICS = ("loss", "score", "leave_score", "rejoin_score")
EARLY_ROUNDS = 2
"""Enough to involve an average and resumed optimisers, before training amplifies rounding."""


class Drift(NamedTuple):
    early_loss: float
    """Relative, and averaged over clients and rounds."""
    loss: float
    score: float
    """In points, averaged over every evaluation."""


ROUNDING = Drift(early_loss=0.005, loss=0.05, score=3)


def key(round: int, client: int, split: str, metric: str) -> str:
    return f"{round} {client} {split} {metric}"


def drift(reference: Outcome, other: Outcome) -> Drift:
    """Raise a `ValueError` unless the same was trained and scored, with the same numbers."""
    ours, theirs = (
        {(trial, *label.split()): v for trial, values in o.items() for label, v in values.items()}
        for o in (reference, other)
    )
    if unmatched := ours.keys() ^ theirs.keys():
        raise ValueError(f"only one side has {len(unmatched)} values, such as {min(unmatched)}")
    early, losses, scores = [], [], []
    for place, value in ours.items():
        _, round, _, _, metric = place
        gap = abs(theirs[place] - value)
        if metric != "loss":
            scores.append(gap)
            continue
        losses.append(gap / abs(value))
        if int(round) <= EARLY_ROUNDS:
            early.append(losses[-1])
    found = Drift(fmean(early), fmean(losses), fmean(scores or [0]))
    if not all(gap <= limit for gap, limit in zip(found, ROUNDING, strict=True)):
        raise ValueError(f"{found} exceeds {ROUNDING}")
    return found
