"""Every choice among settings, which is by `holdout_score` and never by the test score."""

import pandas as pd

from fedtap.analysis.intervals import over_seeds
from fedtap.analysis.variants import finished
from fedtap.errors import InputError, suggest
from fedtap.results.load import Results


def ranking(results: Results) -> pd.DataFrame:
    """A row per variant, the best on the hold-out first.

    Variants with fewer seeds than most go last, lest one lucky seed win an unfinished sweep.
    Those without a hold-out score keep their order.
    """
    runs = finished(results)
    groups = runs.groupby("variant", sort=False)
    table = groups[["method", "condition", "code_fingerprint"]].first().assign(seeds=groups.size())
    holdout = over_seeds(runs, ["variant"], "holdout_score").set_index("variant")
    table = table.join(holdout[["mean", "low", "high"]].add_prefix("holdout_"))
    table["complete"] = is_complete_among(table["seeds"])
    return table.sort_values(["complete", "holdout_mean"], ascending=False).reset_index()


def is_complete_among(seeds: pd.Series) -> pd.Series:
    return seeds >= seeds.median()


def leaders(results: Results) -> pd.DataFrame:
    """The rows of `ranking` with each method's best variant in each condition."""
    return ranking(results).drop_duplicates(["method", "condition"], ignore_index=True)


def featured(results: Results) -> list[str]:
    """The leaders of the condition with the most methods, the best on the hold-out first."""
    best = leaders(results)
    if best.empty:
        raise InputError("no run has finished")
    condition = best.groupby("condition", sort=False).size().idxmax()
    return list(best.loc[best["condition"] == condition, "variant"])


def references(results: Results, baseline: str) -> pd.Series:
    """For each variant, the one to measure it against.

    `baseline` is a method, whose best variant of the same condition serves (of the same code, if
    there is one), or else one variant for all.
    """
    table = ranking(results).set_index("variant")
    rivals = table[table["method"] == baseline].reset_index()
    if rivals.empty:
        require_variants(results, [baseline])
        return pd.Series(baseline, table.index)
    exact, loose = (
        table.join(rivals.groupby(on)["variant"].first(), on=on)["variant"]
        for on in (["condition", "code_fingerprint"], ["condition"])
    )
    return exact.fillna(loose).dropna()


def require_variants(results: Results, names: list[str]) -> None:
    known = list(finished(results)["variant"].unique())
    for name in names:
        if name not in known:
            raise InputError(f"no finished run is of {name!r}. {suggest(name, known)}")
