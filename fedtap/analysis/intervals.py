"""Means over seeds with Student's t intervals, and the correction for many tests."""

import numpy as np
import pandas as pd
from scipy import stats

ALPHA = 0.05


def over_seeds(rows: pd.DataFrame, by: list[str], value: str = "value") -> pd.DataFrame:
    """`mean`, `low`, `high` and `seeds` of each group of rows. One seed gives no interval."""
    groups = rows.dropna(subset=value).groupby(by, sort=False)[value]
    table = groups.agg(mean="mean", error="sem", seeds="count").reset_index()
    margin = table["error"] * stats.t.isf(ALPHA / 2, table["seeds"] - 1)
    table = table.assign(low=table["mean"] - margin, high=table["mean"] + margin)
    return table[[*by, "mean", "low", "high", "seeds"]]


def p_values(table: pd.DataFrame) -> pd.Series:
    """Of the t-test that each mean of `over_seeds` is zero."""
    freedom = table["seeds"] - 1
    error = (table["high"] - table["mean"]) / stats.t.isf(ALPHA / 2, freedom)
    t = (table["mean"].abs() / error).mask(table["mean"] == 0, 0)
    return pd.Series(2 * stats.t.sf(t, freedom), table.index)


def holm(p: pd.Series) -> pd.Series:
    """Holm's adjusted p-values. NaN is not a test."""
    ascending = p.dropna().sort_values()
    adjusted = (ascending * np.arange(len(ascending), 0, -1)).cummax().clip(upper=1)
    return adjusted.reindex(p.index)
