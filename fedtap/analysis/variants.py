"""Which runs repeat each other, and what sets the others apart.

A variant is the current, finished runs that differ only in their seed. Its condition is the
part of its settings that methods must share to be compared.
"""

import json
import re
from collections.abc import Collection
from functools import cache, lru_cache
from itertools import count

import pandas as pd

from fedtap.analysis.current import what_changed
from fedtap.analysis.once import once
from fedtap.config.scenario import Scenario
from fedtap.config.tree import within
from fedtap.optimisers.settings import TrainSettings
from fedtap.provenance import ingredients, result_settings, short_name
from fedtap.provenance.settings import flatten, is_plugin, split_plugin
from fedtap.results.load import Results
from fedtap.settings import Settings

PROVENANCE = [*(f"{kind}_fingerprint" for kind in ingredients.KINDS), "device"]
REPEATED = "nothing"
"""What has changed for a run that another repeats, with the same variant and seed."""
_IDENTITY = [
    *("config", "scenario", "method", "seed", "status", "format_version", *PROVENANCE),
    *("versions", "ingredients", "requested", "finished"),
]
TUNED = ("method", "train.lr", "train.weight_decay", "server.lr", "code_fingerprint")
"""Keys that a method may set for itself without leaving its condition."""
_FOLLOWS = {
    r"method\.(?!name$).*": r"method\.name",
    r"data\.(?!name$).*": r"data\.name",
    r"tasks\..*\.dropout": "dropout",
    r"train\.samples_per_round": (
        r"clients_per_task|tasks|tasks\..*\.count|data\.(name|holdout|train_images)"
    ),
    r"tasks\..*\.options": r"tasks\..*\.kind",
}
"""Keys that change by themselves when certain others do."""
_PATH = re.compile(r'(?<![^":])/(?!/)[^"]*')
"""An absolute one: a whole value, an item of a list, or what follows `local-dir:`."""


def finished(results: Results) -> pd.DataFrame:
    """The `done` rows of `runs` that are current, with each one's `variant` and `condition`."""
    return _finished(results)[0]


def varied(results: Results) -> pd.DataFrame:
    """A row per variant and a column per key that varies, as text; NaN where it does not apply."""
    runs, keys = _finished(results)
    return keys.set_axis(pd.Index(runs["variant"])).loc[lambda table: ~table.index.duplicated()]


def unfinished(results: Results) -> pd.DataFrame:
    """The current runs that failed or were stopped, which enter no mean."""
    runs = _described(results)[0].query("changed == '' and status != 'done'")
    return runs[["variant", "seed", "status", "error", "run_id"]].reset_index(drop=True)


def superseded(results: Results) -> pd.DataFrame:
    """The runs that enter nothing else, the latest first, with what has `changed` since."""
    runs = _described(results)[0].query("changed != ''")[::-1]
    return runs[["variant", "seed", "changed", "score", "run_id"]].reset_index(drop=True)


def is_staged(runs: pd.DataFrame) -> pd.Series:
    """Which of these runs are class-incremental."""
    return pd.Series([json.loads(text).get("stages") for text in runs["config"]], runs.index, bool)


def is_format_1(results: Results) -> bool:
    """Whether the current runs have that format's definitions of forgetting and the scores."""
    return bool(results.runs["format_version"].max() == 1)


def is_one_at_a_time(keys: pd.DataFrame) -> bool:
    return keys.shape[1] > 1 and bool(_off_base(keys).sum(axis=1).max() <= 1)


def short_key(key: str) -> str:
    return key.removeprefix("method.").removesuffix("_fingerprint")


def groups(table: pd.DataFrame, sort: bool = False) -> pd.Series:
    """A number for each distinct row."""
    columns = [column for _, column in table.items()]
    if not columns:
        return pd.Series(0, table.index)
    return table.groupby(columns, dropna=False, sort=sort).ngroup()


def distinctly(numbers: Collection[float]) -> list[str]:
    """With three significant digits, or as many as tell them apart."""
    for digits in range(3, 18):
        texts = [f"{float(f'{number:.{digits}g}'):.15g}" for number in numbers]
        if len(set(texts)) == len(texts):
            break
    return texts


@once
def _finished(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    runs, keys = _described(results)
    runs = runs.query("changed == '' and status == 'done'").sort_values(["order", "seed"])
    return runs.drop(columns=["order", "changed"]).reset_index(drop=True), keys.loc[runs.index]


@once
def _described(results: Results) -> tuple[pd.DataFrame, pd.DataFrame]:
    runs = results.runs.sort_values(["requested", "finished"], ignore_index=True)
    identities = runs.reindex(columns=_IDENTITY).astype(object).fillna("").to_numpy()
    names, keys = _describe(tuple(map(tuple, identities)))
    return runs.drop(columns="method").join(names), keys


@lru_cache(maxsize=4)
def _describe(identities: tuple[tuple, ...]) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each run's names and what has changed since, and the current runs' keys that vary."""
    if not identities:
        columns = ["method", "variant", "condition", "order", "changed"]
        return pd.DataFrame(columns=columns), pd.DataFrame()
    runs = pd.DataFrame(identities, columns=_IDENTITY)
    made_of, idle = zip(*map(ingredients.stored, runs.to_dict("records")), strict=True)
    for kind in ingredients.KINDS:
        runs[kind] = [ingredients.names(own, kind) for own in made_of]
    settings = pd.DataFrame(map(_settings, runs["config"], idle)).join(runs[PROVENANCE])
    settings["method.name"] = _method_names(runs)
    changed = what_changed(runs, made_of)
    names, keys = _name(settings[changed == ""], runs[changed == ""])
    done_last = runs.join(names["variant"], how="inner").sort_values(
        "status", key=lambda status: status == "done", kind="stable"
    )
    is_repeat = done_last.duplicated(["variant", "seed"], keep="last")
    changed[is_repeat.index[is_repeat]] = REPEATED
    if len(names) < len(runs):
        names = names.combine_first(_name(settings, runs)[0])
    return names.assign(method=settings["method.name"], changed=changed), keys


def _settings(text: str, idle: list[str]) -> dict[str, str]:
    """Without the idle keys. One that fedtap gained after the run has its default."""
    config = result_settings(json.loads(text))
    for task in config.get("tasks", {}).values():
        if task.get("dropout", 0) is None:
            task["dropout"] = config["dropout"]
    del config["seed"]
    values, unused = _defaults() | flatten(config), tuple(f"{key}." for key in idle)
    return {key: value for key, value in values.items() if not f"{key}.".startswith(unused)}


@cache
def _defaults() -> dict[str, str]:
    values = {name: field.default for name, field in Scenario.model_fields.items()}
    values["train"] = TrainSettings()
    config = {n: v.model_dump(mode="json") for n, v in values.items() if isinstance(v, Settings)}
    config["model"] |= {"decoder_norm": "instance", "head_start": "random"}  # the only ones then
    return flatten(result_settings(config))


def _method_names(runs: pd.DataFrame) -> pd.Series:
    """One class with one code has one name, wherever its file lay and however it was spelt."""
    names = runs["method"].map(short_name)
    own = runs[runs["method"].map(is_plugin)]
    code, classes = own["code_fingerprint"], own["method"].map(lambda name: split_plugin(name)[1])
    classes = classes.mask(classes == "", classes.groupby(code).transform("max"))
    names[own.index] = names[own.index].groupby([code, classes]).transform("last")
    return names


def _name(settings: pd.DataFrame, runs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    method, scenario, identity = settings["method.name"], runs["scenario"], groups(settings)
    keys = _independent(settings.loc[:, settings.nunique() > 1], runs)
    if "data_fingerprint" in keys:
        keys["data_fingerprint"] = _by_folder(keys["data_fingerprint"], runs["config"])
    keys = keys.drop(columns="method.name", errors="ignore").apply(_shortened)
    tuning = [key for key in keys if any(within(key, group) for group in TUNED)]
    condition = _phrase(keys.drop(columns=tuning))
    shown = keys.where(_off_base(keys)) if keys.shape[1] > 2 and is_one_at_a_time(keys) else keys
    details = _phrase(shown)
    if scenario.nunique() > 1 and groups(scenario.to_frame()).equals(groups(condition.to_frame())):
        condition, details = scenario, (_phrase(keys[tuning]) + " on " + scenario).str.strip()
    variant = (method + " " + details).str.strip()
    namesake = identity.groupby(variant).rank(method="dense").astype(int)
    variant = variant.where(namesake == 1, variant + " #" + namesake.astype(str))
    sortable = pd.concat([method, keys.apply(pd.to_numeric, errors="coerce"), variant], axis=1)
    order = groups(sortable, sort=True)
    return pd.DataFrame({"variant": variant, "condition": condition, "order": order}), keys


def _independent(settings: pd.DataFrame, runs: pd.DataFrame) -> pd.DataFrame:
    """Blanks a key wherever what it follows accounts for it. A fingerprint follows its subjects."""
    causes = {key: groups(settings[_matching(settings, of)]) for key, of in _FOLLOWS.items()}
    causes |= {f"{kind}_fingerprint": runs[kind] for kind in ingredients.KINDS}
    keys = settings.copy()
    for followers, cause in causes.items():
        for key in _matching(settings, followers):
            keys[key] = settings[key].where(settings[key].groupby(cause).transform("nunique") > 1)
    return keys.dropna(axis=1, how="all")


def _matching(table: pd.DataFrame, pattern: str) -> list[str]:
    return list(table.filter(regex=f"^(?:{pattern})$"))


def _shortened(values: pd.Series) -> pd.Series:
    """Paths, fractions and fingerprints lose what does not tell them apart."""
    texts = list(values.dropna().unique())
    if any(map(_PATH.search, texts)):
        endings = ([_ending(text, depth) for text in texts] for depth in count(1))
        short = next(each for each in endings if len(set(each)) == len(texts))
    elif str(values.name).endswith("_fingerprint"):
        short = [text[:6] for text in texts]
    else:
        texts = [text for text in texts if re.fullmatch(r"-?\d+\.\d+(e[-+]\d+)?", text)]
        short = distinctly([float(text) for text in texts])
    shortened = values.replace(texts, short)
    return shortened if shortened.nunique() == values.nunique() else values


def _ending(text: str, depth: int) -> str:
    return _PATH.sub(lambda path: "/".join(path[0].split("/")[-depth:]), text)


def _by_folder(fingerprints: pd.Series, configs: pd.Series) -> pd.Series:
    """Data sets go by their folders, if those tell them apart."""
    folders = configs.map(lambda text: json.loads(text)["data"].get("root"))
    named = fingerprints.map(folders.dropna().groupby(fingerprints).last())
    return named if named.nunique() == fingerprints.nunique() else fingerprints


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
