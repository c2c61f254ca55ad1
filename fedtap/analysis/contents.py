"""What the report shows, in order. A table or figure without data is left out."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import pandas as pd
from matplotlib.figure import Figure

from fedtap.analysis import figures, stages, tables
from fedtap.analysis.choice import featured, leaders, ranking
from fedtap.analysis.export import MISSING, estimate, layout, number, seed_count
from fedtap.analysis.figures.prototypes import run_with_prototypes
from fedtap.analysis.variants import (
    finished,
    is_format_1,
    is_one_at_a_time,
    is_staged,
    short_key,
    superseded,
    unfinished,
    varied,
)
from fedtap.results.load import Results

MOST_ROWS = 15
MOST_CURVES = 7
MOST_MAPPED_KEYS = 3


@dataclass(frozen=True)
class Table:
    name: str
    """Of its files, so never a user's text."""
    title: str
    caption: str
    data: pd.DataFrame
    text: pd.DataFrame


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    caption: str
    figure: Figure


def contents(
    results: Results, differences: pd.DataFrame, effects: pd.DataFrame
) -> list[Table | Picture]:
    parts: list[Table | Picture] = []
    if not finished(results).empty:
        scores, sweep = list(_scores(results, differences)), list(_sweep(results, effects))
        is_about_keys = differences.empty and not effects.empty
        parts = [*sweep, *scores] if is_about_keys else [*scores, *sweep]
        parts += _dynamics(results)
    damaged = pd.DataFrame(results.damaged.items(), columns=["run_id", "file"])
    for name, title, runs in (
        ("unfinished", "Failed and stopped runs", unfinished(results)),
        ("superseded", "Superseded runs", superseded(results)),
        ("damaged", "Damaged runs", damaged),
    ):
        parts.append(Table(name, title, "These enter no other table and no figure.", runs, runs))
    return [part for part in parts if isinstance(part, Picture) or not part.data.empty]


def _long(results: Results, name: str, title: str, caption: str, data: pd.DataFrame) -> Table:
    """A table too long for the page starts with the leaders, and goes on by hold-out."""
    text = layout(data) if len(data) else data
    if len(text) > MOST_ROWS and "Variant" in text:
        constants = text.loc[text["Variant"].str.startswith(tables.CONSTANT), "Variant"]
        order = pd.concat([leaders(results)["variant"], constants, ranking(results)["variant"]])
        text = order.drop_duplicates().to_frame("Variant").merge(text)
    return Table(name, title, caption, data, text)


def _stages(results: Results) -> Iterator[Table]:
    caption = (
        "Percent on the clients' local test images at the end of a stage, averaged over clients "
        "and then stages. Accuracy is the aggregated model's on the current stage, and All stages "
        "so far is its mean over that stage and the earlier ones. Each is among all the classes "
        "that the client has seen or, if the stage is known, among that stage's. Temporal "
        "retention is the local model's accuracy on the first stage, against what it was then. "
        "Spatial retention is the accuracy after aggregation, against that before."
    )
    yield _long(results, "retention", "Accuracy and retention", caption, stages.retention(results))
    title = f"Accuracy on {stages.scope(results)}"
    caption = "At the end of each stage, without the stage's identity. Avg. is the run's score."
    yield _long(results, "stages", title, caption, stages.by_stage(results))
    caption = "Among each stage's classes, by the head saved for it if the method saves heads."
    data = stages.by_stage(results, stages.score_metric(results) + stages.AWARE)
    yield _long(results, "stages-known", f"{title}, stage known", caption, data)


def _scores(results: Results, differences: pd.DataFrame) -> Iterator[Table]:
    staged = is_staged(finished(results))
    if staged.any():
        yield from _stages(results)
    caption = (
        "Test metrics in each task's last round. Avg. is the mean of the tasks' scores, with "
        "normals as 100 − mErr and depth as δ₁. Δm, shown if local was run, is the mean relative "
        "gain over it, paired by seed. The constant predictor looks at no image."
    )
    if not staged.all():
        data = tables.by_task(results)
        if (results.metrics["split"] == "constant").any():
            data = pd.concat([data, tables.constant(results)], ignore_index=True)
        yield _long(results, "tasks", "Scores by task", caption, data)
    text = pd.DataFrame(
        {
            "Variant": differences["variant"],
            "Minus": differences["against"],
            "Seeds": differences["seeds"].map(seed_count),
            "Avg.": list(map(estimate, differences["mean"], differences["high"])),
            "p": differences["p"],
            "p, Holm": differences["p_holm"],
        }
    )
    caption = "Each method's best variant on the hold-out, compared on test and paired by seed."
    yield Table("differences", "Differences between methods", caption, differences, text)
    caption = "The mean test score of the tasks in each state. A gain is paired by seed."
    if not staged.all():
        yield _long(results, "states", "Scores by state", caption, tables.by_state(results))
        caption = (
            "Each task's final test scores over the clients that were scored. The worst tenth is "
            "the mean of the lowest tenth of them, and of at least one."
        )
        yield _long(results, "spread", "Spread over clients", caption, tables.spread(results))
    if finished(results)["condition"].nunique() > 1:
        caption = "Avg. on test of each method's best variant on the hold-out."
        data = tables.by_condition(results)
        yield _long(results, "conditions", "Scores by condition", caption, data)


def _sweep(results: Results, effects: pd.DataFrame) -> Iterator[Table | Picture]:
    caption = (
        "The hold-out score gained from a key's worst value to its best, paired by seed. Seed "
        "noise is the standard deviation over seeds at fixed settings."
    )
    yield Table("sensitivity", "Does each key matter?", caption, effects, _effects_text(effects))
    measured = effects.dropna(subset="effect")
    if not measured.empty:
        caption = "An interval that excludes zero is an effect that the seeds do not explain."
        yield Picture("importance", "Importance of each key", caption, figures.importance(results))
        caption = "The other keys are held still: by matching runs, or by a fit where marked."
        yield Picture("response", "Response to each key", caption, figures.response(results))
        yield from _heat_maps(results, measured)
    order = ranking(results).dropna(subset="holdout_mean")
    if len(order) > 1:
        text = order[["variant"]].rename(columns=str.capitalize)
        text["Seeds"] = order["seeds"].map(seed_count)
        text["Hold-out"] = list(map(estimate, order["holdout_mean"], order["holdout_high"]))
        caption = (
            "The best score here is optimistic. Where variants ran different seeds, the order "
            "allows for lucky ones. Those with fewer seeds than most, or with a failed or stopped "
            "one, go last."
        )
        yield Table("ranking", "Ranking on the hold-out", caption, order, text)
    if len(order) > 2 and not effects.empty:
        caption = "Each point is a variant's mean over its seeds, adjusted if it lacks some."
        yield Picture("history", "History of the search", caption, figures.history(results))
    if not (keys := varied(results)).columns.empty:
        caption = "The keys that differ between variants, apart from those that follow from them."
        yield Table("variants", "What varies", caption, keys, keys)


def _effects_text(effects: pd.DataFrame) -> pd.DataFrame:
    bounds = zip(effects["low"], effects["high"], strict=True)
    columns = {
        "Key": effects["key"],
        "Verdict": effects["verdict"],
        "Effect": effects["effect"],
        "95% interval": [
            MISSING if pd.isna(b) else f"{number(a)} to {number(b)}" for a, b in bounds
        ],
        "Seed noise": effects["noise"],
        "Seeds": effects["seeds"],
        "More seeds": effects["more_seeds"],
        "Worst": effects["worst"],
        "Best": effects["best"],
        "Method": effects["method"],
    }
    return pd.DataFrame(columns)


def _heat_maps(results: Results, effects: pd.DataFrame) -> Iterator[Picture]:
    """Of the strongest keys of the method that has the most, if they were varied together."""
    runs = finished(results)
    effects = effects[effects["method"].isin(runs["method"])]
    if effects.empty:
        return
    method = effects["method"].mode()[0]
    names = list(effects.loc[effects["method"] == method, "key"])
    keys = varied(results).loc[runs.loc[runs["method"] == method, "variant"].unique(), names]
    pairs = [] if is_one_at_a_time(keys) else combinations(names[:MOST_MAPPED_KEYS], 2)
    crossed = [(x, y) for x, y in pairs if len(keys[[x, y]].dropna())]
    for count, (x, y) in enumerate(crossed, 1):
        caption = "Means over the seeds and the other keys. The colours span only this map's range."
        figure = figures.heat_map(results, x, y, method)
        yield Picture(f"heat-map-{count}", f"{short_key(x)} by {short_key(y)}", caption, figure)


def _dynamics(results: Results) -> Iterator[Table | Picture]:
    names, runs = featured(results), finished(results)
    if is_staged(runs[runs["variant"] == names[0]]).any():
        title, draw = "Scores per stage", figures.stages
        caption = "Means over the seeds, whose intervals are in the tables."
    else:
        title, draw = "Scores per round", figures.curves
        caption = (
            "On a fixed subset of the test images, with 95% bands where there are several seeds."
        )
    if len(names) > MOST_CURVES:
        caption += f" The first {MOST_CURVES} of {len(names)} methods on the hold-out."
    yield Picture("curves", title, caption, draw(results, names[:MOST_CURVES]))
    before = "before going away" if is_format_1(results) else "on leaving"
    caption = f"The score {before} minus the score on rejoining. Positive is forgotten."
    yield _long(results, "forgetting", "Forgetting", caption, tables.forgetting(results))
    if (run := run_with_prototypes(results)) is not None:
        run_id, source = run["run_id"], f"{run['variant']}, seed {run['seed']}."
        if results.select([run_id]).rounds["embeddings"].map(len).any():
            caption = (
                f"The clients' projections and the last pool of {source} "
                "Where the two components hold little of the variance, closeness means little."
            )
            figure = figures.embedding(results, run_id)
            yield Picture("embedding", "Tasks and prototypes", caption, figure)
        caption = f"The prototypes that each client's decoder selected in {source}"
        yield Picture(
            "selection", "Prototype selection", caption, figures.selection(results, run_id)
        )
    caption = "Seconds depend on the machine and its load. FLOPs appear where they were measured."
    yield _long(results, "cost", "Cost", caption, tables.cost(results))
