"""Writes `best.yaml`: the best of a folder's runs that can be compared with a sweep's."""

import json
from collections.abc import Callable, Collection

from fedtap import analysis
from fedtap.analysis.variants import TUNED
from fedtap.config.text import dump_yaml
from fedtap.config.tree import within
from fedtap.results.derived import replacing
from fedtap.results.load import Results, read_results
from fedtap.results.store import Store
from fedtap.sweeps.search import Search


def write_best(search: Search, store: Store, tell: Callable[[str], None]) -> None:
    """Ranked as in the report. Without a hold-out there is none: the test score never chooses."""
    results = read_results([store], details=())
    runs = analysis.finished(results).dropna(subset="holdout_score")
    own = runs.loc[runs["run_id"].isin([plan.run_id for plan in search.plans]), "variant"]
    if own.empty:
        return
    rivals = _comparable(results, own, search.space.axes)
    ranking = analysis.ranking(results).dropna(subset="holdout_mean")
    ranking = ranking[ranking["sound"] & ranking["variant"].isin(rivals)]
    if ranking.empty:
        return
    best = ranking.iloc[0]
    run = runs[runs["variant"] == best["variant"]].sort_values("seed").iloc[0]
    # Under a name of its own, so that running it writes to a folder of its own.
    config = json.loads(run["config"]) | {"name": f"{search.space.name}-best"}
    others = tuple(_heading(id) for id in runs.loc[~runs["variant"].isin(rivals), "run_id"])
    earlier = ["best.yaml"] if 1 in results.runs["format_version"].values else []
    with replacing(store, "best", tell, earlier, lambda old: old.startswith(others)) as write:
        file = write("best.yaml", _heading(run["run_id"]) + dump_yaml(config).encode())
    tell(
        f"Best of the folder's comparable runs: {best['variant']}, with the hold-out score "
        f"{best['holdout_mean']:.2f}, in {store.location}/{file}"
    )


def _comparable(results: Results, own: Collection[str], swept: Collection[str]) -> set[str]:
    """The variants that differ from one of `own` only in keys that are tuned, or ever swept."""
    free = {*TUNED, *swept}.union(*map(json.loads, results.runs["point"].dropna()))
    keys = analysis.varied(results)
    fixed = keys[[key for key in keys if not any(within(key, f) or within(f, key) for f in free)]]
    found: set[str] = set()
    for _, wanted in fixed[fixed.index.isin(own)].drop_duplicates().iterrows():
        agrees = fixed.eq(wanted) | fixed.isna() | wanted.isna()  # a blank key does not apply
        found.update(fixed.index[agrees.all(axis=1)])
    return found


def _heading(run_id: str) -> bytes:
    return f"# The best point by hold-out score. It repeats run {run_id}.\n".encode()
