"""Which runs repeat each other, and what sets the others apart.

A variant is the finished runs that differ only in their seed. Its condition is the part of its
settings that methods must share to be compared.
"""

import json
import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any

import pandas as pd

from fedtap.results.load import Results

PROVENANCE = ["code_fingerprint", "data_fingerprint", "weights_fingerprint", "device"]
_IDLE = re.compile(r"data\.root|eval\.threads|execution\.(?!threads$).*")
"""Keys that do not affect a result."""
_TUNING = r"method(\..*)?|train\.(lr|weight_decay)|code_fingerprint"
"""Keys that a method may set for itself without leaving its condition."""
_FOLLOWS = {
    r"method\.(?!name$).*": r"method\.name",
    r"method\.d": r"method\.(name|projection)",
    r"data(\.(?!name$).*)?": r"data\.name",
    r"train\.samples_per_round": r"clients_per_task|tasks|data\.(name|holdout|train_images)",
    "code_fingerprint": r"(method|data)\.name|tasks\..*\.kind",
    "data_fingerprint": r"data\..*|tasks(\..*\.(label|kind))?",
    "weights_fingerprint": r"model\..*",
}
"""Keys that change by themselves when certain others do."""


def finished(results: Results) -> pd.DataFrame:
    """The `done` rows of `runs`, with each one's `variant` and `condition`."""
    return _described(results)[0]


def varied(results: Results) -> pd.DataFrame:
    """A row per variant and a column per key that varies, as text; NaN where it does not apply."""
    runs, keys = _described(results)
    return keys.set_axis(pd.Index(runs["variant"])).loc[lambda table: ~table.index.duplicated()]


def unfinished(results: Results) -> pd.DataFrame:
    """The failed and stopped runs, which enter no mean."""
    names, _ = _describe(_identities(results.runs))
    runs = results.runs.assign(variant=names["variant"].to_numpy())
    columns = ["variant", "seed", "status", "error", "run_id"]
    return runs.loc[runs["status"] != "done", columns].reset_index(drop=True)


def is_staged(runs: pd.DataFrame) -> pd.Series:
    """Which of these runs are class-incremental."""
    return pd.Series(["stages" in json.loads(text) for text in runs["config"]], runs.index, bool)


def is_one_at_a_time(keys: pd.DataFrame) -> bool:
    return keys.shape[1] > 1 and bool(_off_base(keys).sum(axis=1).max() <= 1)


def short_key(key: str) -> str:
    return key.removeprefix("method.").removesuffix("_fingerprint")


def distinctly(numbers: Collection[float]) -> list[str]:
    """With three significant digits, or as many as tell them apart."""
    for digits in range(3, 18):
        texts = [f"{float(f'{number:.{digits}g}'):.15g}" for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts


def _described(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    names, keys = _describe(_identities(results.runs))
    runs = results.runs.reset_index(drop=True).join(names)
    runs = runs[runs["status"] == "done"].drop_duplicates("run_id").sort_values(["order", "seed"])
    return runs.drop(columns="order").reset_index(drop=True), keys.loc[runs.index]


def _identities(runs: pd.DataFrame) -> tuple[tuple[str, ...], ...]:
    return tuple(map(tuple, runs[["config", *PROVENANCE]].fillna("").to_numpy()))


@lru_cache(maxsize=4)
def _describe(identities: tuple[tuple[str, ...], ...]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each run's names, and its values of the keys that vary."""
    if not identities:
        return pd.DataFrame(columns=["variant", "condition", "order"]), pd.DataFrame()
    settings = pd.DataFrame(
        dict(_leaves(json.loads(config))) | dict(zip(PROVENANCE, provenance, strict=True))
        for config, *provenance in identities
    )
    scenario, method = settings["name"], settings["method.name"]
    settings = settings.drop(columns=["name", "seed"])
    settings = settings.loc[:, settings.nunique() > 1]
    keys = _independent(settings).drop(columns=["method", "method.name"], errors="ignore")
    keys = keys.apply(_shortened)
    tuning = _matching(keys, _TUNING)
    condition = _phrase(keys.drop(columns=tuning))
    shown = keys.where(_off_base(keys)) if keys.shape[1] > 2 and is_one_at_a_time(keys) else keys
    details = _phrase(shown)
    if scenario.nunique() > 1 and _groups(scenario.to_frame()).equals(
        _groups(condition.to_frame())
    ):
        condition, details = scenario, (_phrase(keys[tuning]) + " on " + scenario).str.strip()
    variant = (method + " " + details).str.strip()
    namesake = _groups(settings).groupby(variant).rank(method="dense").astype(int)
    variant = variant.where(namesake == 1, variant + " #" + namesake.astype(str))
    sortable = pd.concat([method, keys.apply(pd.to_numeric, errors="coerce"), variant], axis=1)
    order = _groups(sortable, sort=True)
    return pd.DataFrame({"variant": variant, "condition": condition, "order": order}), keys


def _leaves(group: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """A group's own value is its members' names, so that a missing key shows as a difference."""
    members = {name: value for name, value in group.items() if not _IDLE.fullmatch(prefix + name)}
    if prefix:
        yield prefix[:-1], "+".join(sorted(members)) or "none"
    for name, value in members.items():
        if isinstance(value, dict):
            yield from _leaves(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value if isinstance(value, str) else json.dumps(value)


def _matching(table: pd.DataFrame, pattern: str) -> list[str]:
    return list(table.filter(regex=f"^(?:{pattern})$"))


def _groups(table: pd.DataFrame, sort: bool = False) -> pd.Series:
    """A number for each distinct row."""
    columns = [column for _, column in table.items()]
    if not columns:
        return pd.Series(0, table.index)
    return table.groupby(columns, dropna=False, sort=sort).ngroup()


def _independent(settings: pd.DataFrame) -> pd.DataFrame:
    """Blanks a key wherever the keys that it follows account for its value."""
    keys = settings.copy()
    for followers, causes in _FOLLOWS.items():
        cause = _groups(settings[_matching(settings, causes)])
        for key in _matching(settings, followers):
            keys[key] = settings[key].where(settings[key].groupby(cause).transform("nunique") > 1)
    return keys.dropna(axis=1, how="all")


def _shortened(values: pd.Series) -> pd.Series:
    """Fractions and fingerprints lose the digits that do not tell them apart."""
    texts = list(values.dropna().unique())
    if str(values.name).endswith("_fingerprint"):
        short = [text[:6] for text in texts]
    else:
        texts = [text for text in texts if re.fullmatch(r"-?\d+\.\d+(e[-+]\d+)?", text)]
        short = distinctly([float(text) for text in texts])
    shortened = values.replace(texts, short)
    return shortened if shortened.nunique() == values.nunique() else values


def _off_base(keys: pd.DataFrame) -> pd.DataFrame:
    """Where a key does not have its most common value."""
    return keys.notna() & keys.ne(keys.drop_duplicates().mode().iloc[0])


def _phrase(keys: pd.DataFrame) -> pd.Series:
    names = [short_key(key) for key in keys]
    phrases = [
        " ".join(f"{n}={value}" for n, value in zip(names, row, strict=True) if pd.notna(value))
        for row in keys.to_numpy()
    ]
    return pd.Series(phrases, keys.index, dtype=str)
