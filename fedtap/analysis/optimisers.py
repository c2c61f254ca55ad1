"""Whether the methods of a report had the same optimisers."""

import json

import pandas as pd

from fedtap.analysis.variants import finished
from fedtap.optimisers.settings import SERVER_KEYS, ServerSettings, TrainSettings
from fedtap.results.load import Results

KEYS = {
    "server": (ServerSettings(), ["optimizer", "average_heads", *SERVER_KEYS]),
    "train": (TrainSettings(), ["optimizer", "momentum", "reset_optimizer", "schedule", "clock"]),
}
"""The rates and the weight decay are not among them, since each method is tuned in those."""


def unequal_optimisers(results: Results) -> dict[str, list[str]]:
    """By method, what it was run with, in the keys that vary. Empty if all had the same."""
    runs = finished(results)
    keys = pd.DataFrame(map(_keys, runs["config"], runs["versions"].fillna("{}")))
    keys = keys.loc[:, keys.nunique() > 1]
    if keys.empty:
        return {}
    phrases = keys.apply(lambda row: " ".join(row.index + "=" + row), axis=1)
    tried = {str(method): sorted(set(own)) for method, own in phrases.groupby(runs["method"])}
    return tried if len(set(map(tuple, tried.values()))) > 1 else {}


def _keys(config: str, versions: str) -> dict[str, str]:
    stored, keys = json.loads(config), {}
    for group, (defaults, names) in KEYS.items():
        for name in names:
            keys[f"{group}.{name}"] = stored.get(group, {}).get(name, getattr(defaults, name))
    if keys["train.reset_optimizer"] is None:  # the method's own choice
        keys["train.reset_optimizer"] = json.loads(versions).get("resets_optimizer", False)
    return {key: str(value).lower() for key, value in keys.items()}
