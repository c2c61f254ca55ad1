"""Which runs are of the current code, data and weights: those that a command last asked for."""

import json
from collections.abc import Sequence
from operator import itemgetter

import pandas as pd

from fedtap.provenance.ingredients import Ingredients, outdated


def what_changed(runs: pd.DataFrame, made_of: Sequence[Ingredients]) -> pd.Series:
    """For each run, what has since been replaced; empty if nothing.

    A run that was asked for again, as through a copy of its plug-in, goes by that request.
    """
    requests = zip(runs["ingredients"], made_of, strict=True)
    asked = [json.loads(text) if text else own for text, own in requests]
    history = [
        *zip(runs[["requested", "finished"]].min(axis=1), made_of, strict=True),
        *zip(runs["requested"], asked, strict=True),
    ]
    latest: Ingredients = {}
    for _, ingredients in sorted(history, key=itemgetter(0)):
        latest |= ingredients
    changed = pd.Series([", ".join(outdated(own, latest)) for own in asked], runs.index)
    return changed.mask(runs["format_version"] < runs["format_version"].max(), "results format")
