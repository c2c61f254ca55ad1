"""Per swept key: does it matter beyond seed noise, by how much, and what would settle it?"""

from math import comb
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from fedtap.analysis.intervals import ALPHA, holm
from fedtap.analysis.profiles import Profile, interaction_variance, profiles
from fedtap.results.load import Results

POWER = 0.8
MOST_SEEDS = 1000
_TEXT = ["method", "key", "verdict", "design", "worst", "best"]
_NUMBERS = ["effect", "low", "high", "noise", "seeds", "more_seeds", "p"]


def sensitivity(results: Results) -> pd.DataFrame:
    """A row per method and key, on `holdout_score`, the largest effect first.

    `effect` is the gain from the key's `worst` value to its `best`. Its interval holds for all
    pairs of values at once, so it allows for those two having been picked from the data.
    """
    table = pd.DataFrame(map(_judge, profiles(results)), columns=_TEXT + _NUMBERS)
    table = table.astype(dict.fromkeys(_NUMBERS, float) | {"seeds": int, "more_seeds": "Int64"})
    table["p_holm"] = holm(table["p"])
    return table.sort_values("effect", ascending=False, ignore_index=True)


def _judge(profile: Profile) -> dict[str, Any]:
    seeds, noise = len(profile.scores), profile.noise
    row = {"method": profile.method, "key": profile.key, "noise": noise, "seeds": seeds}
    if not seeds:
        return row | {"verdict": "confounded"}
    means = profile.scores.mean()
    effect = means.max() - means.min()
    row |= {"worst": means.idxmin(), "best": means.idxmax(), "effect": effect}
    row["design"] = "fitted" if profile.scatter else "matched"
    if seeds == 1:
        return row | {"verdict": "one seed"}

    pairs, counts = comb(len(means), 2), np.arange(seeds, seeds + MOST_SEEDS + 1)
    errors, freedom = _errors(profile, counts)
    margins = errors * stats.t.isf(ALPHA / 2 / pairs, freedom)
    margin = margins[:, 0].max()
    with np.errstate(divide="ignore"):
        t = effect / errors[:, 0] if effect else 0
    p = min(1, 2 * pairs * stats.t.sf(t, freedom[:, 0]).max())
    row |= {"low": max(0, effect - margin), "high": effect + margin, "p": p}
    if effect > margin:
        return row | {"verdict": "matters" if effect > noise else "small", "more_seeds": 0}
    if effect + margin <= noise:
        return row | {"verdict": "negligible", "more_seeds": 0}

    sought = max(noise, effect - errors[:, 0].max())  # the best of several is overrated
    is_enough = (margins + errors * stats.t.ppf(POWER, freedom) <= sought).all(0)
    more = max(1, is_enough.argmax()) if is_enough.any() else None
    return row | {"verdict": "unsettled", "more_seeds": more}


def _errors(profile: Profile, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The standard error of a difference between levels, and its degrees of freedom.

    Both are sources of doubt × numbers of seeds. An effect must stand out from every source.
    """
    variances = [2 * interaction_variance(profile.scores) / seeds]
    freedom = [(seeds - 1) * (profile.scores.shape[1] - 1)]
    if scatter := profile.scatter:
        variances.append(scatter.misfit + scatter.per_seed / seeds)
        freedom.append(np.full_like(seeds, scatter.freedom))
    return np.sqrt(variances), np.array(freedom)
