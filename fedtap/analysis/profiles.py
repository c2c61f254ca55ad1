"""A key's profile: the score at each of its values, seed by seed, all else held still."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from fedtap.analysis.variants import PROVENANCE, distinctly, finished, short_key, varied
from fedtap.results.load import Results

MOST_LEVELS = 8
"""A numeric key with more values than this is fitted by a curve."""


@dataclass(frozen=True)
class Scatter:
    """The variance of a difference between two levels, from the scatter around a fit."""

    misfit: float
    """The part that more seeds do not reduce."""
    per_seed: float
    freedom: int


@dataclass(frozen=True)
class Profile:
    method: str
    key: str
    noise: float
    """The standard deviation over seeds at fixed settings."""
    scores: pd.DataFrame
    """Seeds × levels; empty if the key cannot be told apart from the others."""
    scatter: Scatter | None = None


def profiles(results: Results, on: str = "holdout_score") -> Iterator[Profile]:
    """One per key that varies within a method. Runs of other code, data or devices stay apart."""
    runs, keys = finished(results).dropna(subset=on), varied(results)
    series = runs["method"]
    for key in keys.columns.intersection(PROVENANCE):
        marks = runs["variant"].map(keys[key].dropna().map(f" {short_key(key)}={{}}".format))
        series = series + marks.fillna("").astype(str)
    for method, rows in runs.groupby(series, sort=False):
        scores = rows.pivot(index="variant", columns="seed", values=on)
        settings = keys.loc[scores.index]
        settings = settings.loc[:, settings.nunique() > 1]
        for key in settings:
            filled = settings.fillna(settings.mode().iloc[0])
            yield Profile(str(method), key, _seed_noise(scores), *_estimate(scores, filled, key))


def interaction_variance(scores: pd.DataFrame) -> float:
    """The residual mean square of a complete two-way table."""
    table = scores.to_numpy()
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    freedom = (table.shape[0] - 1) * (table.shape[1] - 1)
    return float((residuals**2).sum() / freedom) if freedom else np.nan


def as_numbers(values: pd.Series) -> pd.Series | None:
    numbers = pd.to_numeric(values, errors="coerce").astype(float)
    return numbers if np.isfinite(numbers).all() else None


def is_continuous(values: pd.Series) -> bool:
    return values.nunique() > MOST_LEVELS and as_numbers(values) is not None


def is_logarithmic(numbers: pd.Series) -> bool:
    """Whether the values are positive, and nearer to even on a logarithmic scale."""
    low, high = numbers.min(), numbers.max()
    return bool(low > 0 and high >= 5 * low and numbers.median() < 0.4 * (low + high))


def levels_of(values: pd.Series) -> list[str]:
    distinct = values.drop_duplicates()
    return sorted(distinct, key=str if as_numbers(distinct) is None else float)


def _seed_noise(scores: pd.DataFrame) -> float:
    freedom = scores.count(axis=1) - 1
    squares = (scores.var(axis=1) * freedom).sum()
    return float(np.sqrt(squares / freedom.sum())) if freedom.any() else np.nan


def _estimate(
    scores: pd.DataFrame, settings: pd.DataFrame, key: str
) -> tuple[pd.DataFrame, Scatter | None]:
    """By matching where the design allows it, as grids and one-at-a-time do; otherwise by a fit."""
    values, others = settings[key], settings.drop(columns=key)
    context = pd.Series(list(map(str, others.to_numpy().tolist())), settings.index)
    is_matched = values.groupby(context).transform("nunique") == values.nunique()
    is_crossed = is_matched[values != values.mode()[0]].mean() >= 0.5
    if (is_continuous(values) or not is_crossed) and (fit := _fitted(scores, settings, key)):
        return fit
    if not is_matched.any():
        return pd.DataFrame(), None
    cells = scores.groupby([context, values]).mean().stack().unstack(key)
    return cells.dropna().groupby("seed").mean()[levels_of(values)], None


def _fitted(
    scores: pd.DataFrame, settings: pd.DataFrame, key: str
) -> tuple[pd.DataFrame, Scatter] | None:
    """Least squares, additive in the keys, on the points that have all of the usual seeds."""
    scores = scores.loc[:, scores.count() >= scores.count().max() / 2].dropna()
    settings = settings.loc[scores.index]
    if settings[key].nunique() < 2:
        return None
    terms = {name: _terms(values) for name, values in settings.items()}
    design = np.hstack([np.ones((len(scores), 1)), *(columns for columns, _ in terms.values())])
    levels = terms[key][1]
    blocks = [
        levels.to_numpy() if name == key else np.tile(columns.mean(0), (len(levels), 1))
        for name, (columns, _) in terms.items()
    ]
    targets = np.hstack([np.ones((len(levels), 1)), *blocks])
    inverse = np.linalg.pinv(design, rtol=1e-10)
    weights, hat = targets @ inverse, design @ inverse
    freedom = len(scores) - round(np.trace(hat))
    if freedom < 3 or not np.allclose(weights @ design, targets, atol=1e-6):
        return None

    means = scores.mean(axis=1).to_numpy()
    residuals = means - hat @ means
    spread = residuals @ residuals / freedom
    left_out = residuals / np.maximum(1 - hat.diagonal(), 1e-6)
    contrasts = np.array([(a - b) ** 2 for a, b in combinations(weights, 2)])
    variance = max(spread * contrasts.sum(1).max(), (contrasts @ left_out**2).max())  # OLS or HC3
    seeds = scores.shape[1]
    share = min(1.0, interaction_variance(scores) / seeds / spread) if spread else 1.0
    scatter = Scatter(variance * (1 - share), variance * share * seeds, freedom)
    return pd.DataFrame(scores.to_numpy().T @ weights.T, scores.columns, levels.index), scatter


def _terms(values: pd.Series) -> tuple[np.ndarray, pd.DataFrame]:
    """A key's columns of the design, and their values at the levels to report."""
    if not is_continuous(values):
        names = levels_of(values)
        indicators = pd.DataFrame(np.eye(len(names))[:, 1:], names)
        return indicators.loc[values].to_numpy(), indicators
    numbers = values.astype(float)
    is_log = is_logarithmic(numbers)
    marks = (np.geomspace if is_log else np.linspace)(numbers.min(), numbers.max(), 3)
    marks = marks.round() if (numbers % 1 == 0).all() else marks
    scaled = (np.log if is_log else np.asarray)(np.concatenate([marks, numbers]))
    x = np.interp(scaled, scaled[[0, 2]], [-1, 1])
    terms = np.column_stack([x, x**2])
    return terms[3:], pd.DataFrame(terms[:3], distinctly(marks))
