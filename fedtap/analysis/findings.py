"""The results in a few sentences, for the head of the report."""

import json
from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from fedtap.analysis.choice import featured, leaders, ranking
from fedtap.analysis.export import estimate, number
from fedtap.analysis.intervals import ALPHA, over_seeds
from fedtap.analysis.optimisers import unequal_optimisers
from fedtap.analysis.sampling import sampling_cautions
from fedtap.analysis.stages import scope
from fedtap.analysis.tables import edge_thresholds
from fedtap.analysis.variants import (
    REPEATED,
    finished,
    is_format_1,
    is_staged,
    short_key,
    superseded,
    unfinished,
    varied,
)
from fedtap.results.load import Results

MOST_SENTENCES = 6


def findings(results: Results, differences: pd.DataFrame, effects: pd.DataFrame) -> list[str]:
    """The main one first."""
    runs = finished(results)
    if runs.empty:
        return [f"No {'current ' * (not superseded(results).empty)}run has finished."]
    order, best = ranking(results), featured(results)[0]
    own = runs[runs["variant"] == best]
    test = over_seeds(own, ["variant"], "score").iloc[0]
    split = f"the test images of {scope(results)}" if is_staged(own).any() else "test"
    score = f"scores {estimate(test['mean'], test['high'])} on {split} ({_seeds(test['seeds'])})"
    if len(order) == 1:
        return [f"{best} {score}."]
    if order["holdout_mean"].isna().any():
        lead = f"Not all of the {len(order)} variants have a hold-out, so none is called best."
        lead += f" {best} {score}."
    else:
        among = (
            "" if best == leaders(results)["variant"][0] else " among the methods in its condition"
        )
        lead = f"{best} leads on the hold-out{among}, and {score}."
    rivals = [_difference(row) for row in differences.itertuples() if row.variant == best]
    has_methods = effects["method"].nunique() > 1
    keys = [_effect(row, has_methods) for row in effects.head(MOST_SENTENCES).itertuples()]
    if rivals or effects["high"].isna().all():
        return [lead, *rivals[:MOST_SENTENCES], *keys]
    names = effects.loc[effects["verdict"] == "matters", "key"].map(short_key).unique()
    verb = "matters" if len(names) == 1 else "matter"
    listed = " and ".join(", ".join(names).rsplit(", ", 1))
    head = f"{listed} {verb}" if len(names) else "No swept key is shown to matter"
    return [f"{head} beyond seed noise.", *keys, lead]


def cautions(results: Results) -> list[str]:
    """What a reader must know before quoting a number."""
    kinds = _unequal, _passed_over, _mixed, sampling_cautions, _definitions
    return [caution for kind in kinds for caution in kind(results)]


def _unequal(results: Results) -> Iterator[str]:
    methods: dict[str, list[str]] = {}
    for method, tried in unequal_optimisers(results).items():
        methods.setdefault(" and with ".join(tried), []).append(method)
    if methods:
        ran = "; ".join(f"{_some(names)} ran with {tried}" for tried, names in methods.items())
        yield (
            f"The methods did not all have the same optimisers: {ran}. An optimiser can matter "
            "more than a method, so compare only rows that agree in these keys."
        )


def _passed_over(results: Results) -> Iterator[str]:
    total, earlier = len(results.runs), superseded(results)
    for changed, count in earlier["changed"].value_counts().items():
        why = "later runs repeat them" if changed == REPEATED else f"the {changed} changed"
        yield f"Passed over, because {why}: {count} of {total} runs, listed under Superseded runs."
    has_other_code = is_format_1(results) and earlier["changed"].str.contains("code").any()
    if has_other_code and finished(results)["method"].nunique() > 1:
        yield "If that code also serves a method that has not been run since, run it again too."
    if results.damaged:
        yield (
            f"Passed over, because a file is damaged or missing: {_some(results.damaged)}. "
            "The command that made such a run makes it again."
        )
    if lost := len(unfinished(results)):
        yield f"Failed or stopped, and in no mean: {lost} of {total} runs."
    if lost and (unsound := list(ranking(results).query("not sound")["variant"])):
        yield f"Ranked last, because a seed failed or was stopped: {_some(unsound)}."


def _mixed(results: Results) -> Iterator[str]:
    runs = finished(results)
    if runs.groupby("variant")["seed"].agg(frozenset).nunique() > 1:
        yield (
            "The variants have not all run the same seeds, as in a sweep in progress. "
            "Differences use the seeds that both sides have."
        )
    if "code_fingerprint" in varied(results):
        yield "Different plug-ins have the same name, so code= tells their runs apart."
    elif is_format_1(results) and (count := runs["code_fingerprint"].nunique()) > 1:
        yield (
            f"The runs come from {count} versions of the code or its plug-ins. They are never "
            "averaged together, but a difference between methods may span two versions."
        )
    versions = pd.DataFrame(map(json.loads, runs["versions"].fillna("{}")))
    versions = versions.drop(columns=["ingredients", "idle", "resets_optimizer"], errors="ignore")
    versions = versions.loc[:, versions.nunique() > 1]
    if not versions.empty:
        used = (f"{name} {' and '.join(row.dropna().unique())}" for name, row in versions.items())
        is_pooled = versions.groupby(runs["variant"]).nunique().gt(1).any(axis=1)
        pooled = _some(is_pooled.index[is_pooled])
        yield f"The runs used different library versions ({'; '.join(used)}). " + (
            f"Seeds from different versions are averaged together in {pooled}."
            if pooled
            else "No mean mixes them, but a difference between variants may span them."
        )


def _definitions(results: Results) -> Iterator[str]:
    runs = finished(results)
    staged = is_staged(runs)
    if is_format_1(results) and staged.any():
        yield (
            "The score is the accuracy on the current stage, which forgetting the old classes can "
            "raise. Read it beside the accuracy on all stages so far and the temporal retention."
        )
    if is_format_1(results) and not staged.all():
        yield (
            "These results are of format 1. Its forgetting includes the last aggregation before an "
            "absence, its mIoU counts an ignored class as 0, and it counts the download of a "
            "missed round twice. Run them again before quoting those figures."
        )
    counts = set(edge_thresholds(runs)) - {99}
    if counts and (results.metrics["metric"] == "odsF").any():
        yield (
            f"odsF, and so Avg., uses {' or '.join(map(str, sorted(counts)))} thresholds; "
            "published figures use 99."
        )


def _some(names: Collection[str]) -> str:
    return ", ".join(list(names)[:MOST_SENTENCES]) + " and more" * (len(names) > MOST_SENTENCES)


def _seeds(count: int) -> str:
    return "one seed, so no interval" if count == 1 else f"{count} seeds"


def _difference(row: Any) -> str:
    side = "above" if row.mean >= 0 else "below"
    size = estimate(abs(row.mean), abs(row.mean) + row.high - row.mean)
    text = f"It is {size} {side} {row.against} ({_seeds(row.seeds)})"
    if row.seeds == 1:
        return f"{text}."
    if row.p >= ALPHA:
        return f"{text}, which seed noise could explain."
    return f"{text}, beyond seed noise{_if_corrected(row, 'pairs')}."


def _effect(row: Any, with_method: bool) -> str:
    key = short_key(row.key) + f" in {row.method}" * with_method
    if row.verdict == "confounded":
        return f"{key} cannot be told apart from other keys or the seed with these runs."
    move = f"from {row.worst} to {row.best} the hold-out score gains {number(row.effect)}"
    if row.verdict == "one seed":
        return f"{key}: {move}, but one seed cannot tell that from noise."
    move += f" ({number(row.low)} to {number(row.high)}; seed noise {number(row.noise)})"
    if row.verdict == "negligible":
        return f"{key} is negligible: {move}."
    if row.verdict == "unsettled":
        return f"{key} is unsettled: {move}. {_remedy(row)}"
    claim = "matters" if row.verdict == "matters" else "has an effect smaller than seed noise"
    return f"{key} {claim}{_if_corrected(row, 'keys')}: {move}."


def _remedy(row: Any) -> str:
    if pd.notna(row.more_seeds):
        seeds = "One more seed" if row.more_seeds == 1 else f"About {row.more_seeds} more seeds"
        return f"{seeds} should settle it."
    advice = "; try more points" if row.design == "fitted" else ""
    return f"More seeds alone are unlikely to settle it{advice}."


def _if_corrected(row: Any, tests: str) -> str:
    return "" if row.p_holm < ALPHA else f", though not after allowing for the number of {tests}"
