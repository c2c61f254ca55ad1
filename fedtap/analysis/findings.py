"""The results in a few sentences, for the head of the report."""

from typing import Any

import pandas as pd

from fedtap.analysis.choice import featured, leaders, ranking
from fedtap.analysis.export import estimate, number
from fedtap.analysis.intervals import ALPHA, over_seeds
from fedtap.analysis.tables import edge_thresholds
from fedtap.analysis.variants import finished, is_staged, short_key
from fedtap.results.load import Results

MOST_SENTENCES = 6


def findings(results: Results, differences: pd.DataFrame, effects: pd.DataFrame) -> list[str]:
    """The main one first."""
    runs = finished(results)
    if runs.empty:
        return ["No run has finished."]
    order, best = ranking(results), featured(results)[0]
    test = over_seeds(runs[runs["variant"] == best], ["variant"], "score").iloc[0]
    score = f"scores {estimate(test['mean'], test['high'])} on test ({_seeds(test['seeds'])})"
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
    runs, notes = finished(results), []
    if lost := len(results.runs) - len(runs):
        notes.append(f"Failed or stopped, and in no mean: {lost} of {len(results.runs)} runs.")
    if len(runs) and (unsound := list(ranking(results).query("not sound")["variant"])):
        notes.append(
            "Passed over in choosing the best, as a seed failed or newer code has run them again: "
            f"{', '.join(unsound[:MOST_SENTENCES])}{' and more' * (len(unsound) > MOST_SENTENCES)}."
        )
    if runs.groupby("variant")["seed"].agg(frozenset).nunique() > 1:
        notes.append(
            "The variants have not all run the same seeds, as in a sweep in progress. "
            "Differences use the seeds that both sides have."
        )
    if (versions := runs["code_fingerprint"].nunique()) > 1:
        notes.append(
            f"The runs come from {versions} versions of the code or its plug-ins. They are never "
            "averaged together, but a difference between methods may span two versions."
        )
    if is_staged(runs).any():
        notes.append(
            "The score is the accuracy on the current stage, which forgetting the old classes can "
            "raise. Read it beside the accuracy on all stages so far and the temporal retention."
        )
    counts = set(edge_thresholds(runs)) - {99}
    if counts and (results.metrics["metric"] == "odsF").any():
        notes.append(
            f"odsF, and so Avg., uses {' or '.join(map(str, sorted(counts)))} thresholds; "
            "published figures use 99."
        )
    return notes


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
