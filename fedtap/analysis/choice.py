"""Every choice among settings, which is by `holdout_score` and never by the test score."""

import numpy as np
import pandas as pd

from fedtap.analysis.intervals import over_seeds
from fedtap.analysis.once import once
from fedtap.analysis.variants import finished, unfinished
from fedtap.errors import InputError, suggest
from fedtap.provenance import short_name
from fedtap.results.load import Results


@once
def ranking(results: Results) -> pd.DataFrame:
    """A row per variant, the best on the hold-out first.

    The order is by `adjusted`, the hold-out mean less the luck of the variant's seeds, and those
    with fewer seeds than most go last. Both matter only where variants ran different seeds.
    Last of all go those that are not `sound`: a seed failed or was stopped.
    Variants without a hold-out score keep their order.
    """
    runs = finished(results)
    groups = runs.groupby("variant", sort=False)
    table = groups[["method", "condition", "code_fingerprint"]].first().assign(seeds=groups.size())
    holdout = over_seeds(runs, ["variant"], "holdout_score").set_index("variant")
    table = table.join(holdout[["mean", "low", "high"]].add_prefix("holdout_"))
    table["adjusted"] = _adjusted(runs.dropna(subset="holdout_score"))
    table["complete"] = table["seeds"] >= table["seeds"].median()
    table["sound"] = ~table.index.isin(unfinished(results)["variant"])
    return table.sort_values(["sound", "complete", "adjusted"], ascending=False).reset_index()


def _adjusted(runs: pd.DataFrame) -> pd.Series:
    """By variant, the least-squares mean over all seeds if score = variant + seed."""
    columns = pd.get_dummies(runs["seed"], dtype=float).assign(score=runs["holdout_score"])
    within = columns - columns.groupby(runs["variant"]).transform("mean")
    seeds, score = within.drop(columns="score"), within["score"]
    luck = np.linalg.lstsq(seeds.to_numpy(float), score.to_numpy(float), rcond=1e-9)[0]
    return (columns["score"] - columns[seeds.columns] @ luck).groupby(runs["variant"]).mean()


def leaders(results: Results) -> pd.DataFrame:
    """The rows of `ranking` with each method's best variant in each condition."""
    best = ranking(results).drop_duplicates(["method", "condition"])
    return best.sort_values(["sound", "adjusted"], ascending=False, ignore_index=True)


def featured(results: Results) -> list[str]:
    """The leaders of one condition, the best on the hold-out first.

    Of the conditions on the data that was last asked for, it is the one with the most methods.
    """
    runs, best = finished(results), leaders(results)
    if best.empty:
        raise InputError("no run has finished")
    data = runs["data_fingerprint"]
    latest = data[runs["requested"] == runs["requested"].max()]
    best = best[best["condition"].isin(runs.loc[data.isin(latest), "condition"])]
    condition = best.groupby("condition", sort=False).size().idxmax()
    return list(best.loc[best["condition"] == condition, "variant"])


def references(results: Results, baseline: str) -> pd.Series:
    """For each variant, the one to measure it against.

    `baseline` is a method, whose best variant of the same condition serves, or else one variant
    for all.
    """
    table = ranking(results).set_index("variant")
    rivals = table[table["method"] == short_name(baseline)].reset_index()
    if rivals.empty:
        require_variants(results, [baseline])
        return pd.Series(baseline, table.index)
    return table["condition"].map(rivals.groupby("condition")["variant"].first()).dropna()


def require_variants(results: Results, names: list[str]) -> None:
    known = list(finished(results)["variant"].unique())
    for name in names:
        if name not in known:
            raise InputError(f"no finished run is of {name!r}. {suggest(name, known)}")
