"""Which keys of a scenario are idle, or say nothing new, because of keys in other groups."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain
from typing import TYPE_CHECKING, Any

from fedtap.config import presence
from fedtap.data.curriculum import Convnet, StageSettings
from fedtap.data.drift import Shift

if TYPE_CHECKING:
    from fedtap.config.scenario import Scenario

DENSE_ONLY = (
    *("data.resize_labels", "model.decoder_width", "model.embedding_width"),
    *("model.decoder_norm", "model.head_start"),
    *("eval.thresholds", "eval.when", "server.average_heads"),
)
PARTITION_KEYS = {
    "data.alpha": "dirichlet",
    "data.classes_per_client": "classes",
    "data.imbalance": "equal",
    "data.sites": "sites",
    "data.site_column": "sites",
}
SHIFTS = ("classes", "appearance")


def idle(scenario: "Scenario") -> dict[str, str]:
    own = _staged(scenario, scenario.stages) if scenario.stages else _one_stage(scenario)
    found = dict(_unreached(scenario)) | dict(own)
    if scenario.problem_kind != "dense-prediction":
        found |= dict.fromkeys(
            DENSE_ONLY, f"it does not apply to {scenario.problem_kind} scenarios"
        )
    if all(task.count for task in scenario.tasks.values()):
        found["clients_per_task"] = "it does nothing, since every task has its own count"
    if (scenario.eval.clients or 0) >= max(
        map(scenario.count, scenario.tasks)
    ) and not scenario.clients_per_round:
        found["eval.clients"] = "it does nothing, since no task has more clients"
    return found


def unset_means(scenario: "Scenario") -> dict[str, Any]:
    meanings: dict[str, Any] = {}
    labels = scenario.source.labels
    for name, task in scenario.tasks.items():
        label = labels[scenario.label_of(name)]
        meanings |= {f"tasks.{name}.label": name, f"tasks.{name}.kind": label.kind}
        for key in ("presence", "dropout", "drift", "amount"):
            general, own = getattr(scenario, key, None), getattr(task, key)
            meanings[f"tasks.{name}.{key}"] = general
            for position in task.clients:
                meanings[f"tasks.{name}.clients.{position}.{key}"] = general if own is None else own
    for prefix, level in scenario.levels.items():
        for key in SHIFTS if level.drift else ():
            meanings[f"{prefix}drift.{key}"] = Shift(strength=0)
            if getattr(level.drift, key):
                meanings[f"{prefix}drift.{key}.end"] = scenario.rounds
    return meanings


def _one_stage(scenario: "Scenario") -> Iterator[tuple[str, str]]:
    partition = scenario.data.partition
    amounts = {f"{prefix}amount": "equal" for prefix in scenario.levels if prefix}
    for key, reader in (PARTITION_KEYS | amounts).items():
        if partition != reader:
            yield key, f"it does nothing without data.partition={reader}"
    if partition == "sites":
        for key in ("clients_per_task", *(f"tasks.{name}.count" for name in scenario.tasks)):
            yield key, "it does nothing with data.partition=sites, where each site is a client"
        if not scenario.data.sites:
            yield "data.site_column", "it does nothing without a table in data.sites"
    if scenario.clients_per_round or scenario.server.average_heads:
        yield "eval.when", "clients that are drawn or share heads are scored after the aggregation"
    if not any(task.kind or scenario.kind_of(n) == "edge" for n, task in scenario.tasks.items()):
        yield "eval.thresholds", "it does nothing without an edge task"
    clients, every = chain(*_reached(scenario, "dropout").values()), scenario.eval.every
    if not any(_has_curve(ranges, every) for ranges in clients):
        yield "eval.subset", f"it does nothing, since eval.every={every} leaves only final scores"


def _has_curve(ranges: presence.Ranges, every: int) -> bool:
    """Whether a client is scored before its last round."""
    first, last = ranges[0]
    return len(ranges) > 1 or (every > 0 and first + -first % every < last)


def _staged(scenario: "Scenario", stages: StageSettings) -> Iterator[tuple[str, str]]:
    amounts = (f"{prefix}amount" for prefix in scenario.levels if prefix)
    for key in ("data.partition", "eval.subset", *PARTITION_KEYS.keys() - {"data.alpha"}, *amounts):
        yield key, "it does not apply to class-incremental scenarios"
    if not stages.public_classes or scenario.clients == 1:
        yield "data.alpha", "it does nothing where clients share no class"
    if scenario.model.frozen:
        yield "stages.convnet", "it does nothing, since model.frozen leaves the adapter to train"
    elif stages.convnet != Convnet():
        from fedtap.models.backbone import is_vit  # importing timm takes seconds

        if not is_vit(encoder := scenario.model.encoder):
            yield "stages.convnet", f"it does nothing, since model.encoder={encoder} is no ViT"


def _unreached(scenario: "Scenario") -> Iterator[tuple[str, str]]:
    """A clock, drop-out and drift that change no round of any client."""
    levels, always = scenario.levels, {((1, scenario.rounds),)}
    dropping, drifting = _reached(scenario, "dropout"), _reached(scenario, "drift")
    if all(dropping[prefix] == always and not levels[prefix].dropout for prefix in dropping):
        yield "train.clock", "it does nothing where every client takes part in every round"
    for prefix, level in levels.items():
        spans = chain(*dropping[prefix])
        if level.dropout is not None and all(last - first < 2 for first, last in spans):
            yield f"{prefix}dropout", "it applies to no client that can miss a round"
        lasts = [ranges[-1][1] for ranges in drifting[prefix]]
        if level.drift and not lasts:
            yield f"{prefix}drift", "it does nothing, since a more specific drift always applies"
        if level.drift and scenario.train.epochs and not level.drift.classes:
            yield f"{prefix}drift.resample", "it does nothing, since an epoch takes every image"
        for key in SHIFTS if lasts else ():
            if (shift := getattr(level.drift, key)) and shift.start > max(lasts):
                yield f"{prefix}drift.{key}", "it does nothing, since its clients leave before it"
            elif shift and not shift.strength:
                for bound in ("start", "end"):
                    yield f"{prefix}drift.{key}.{bound}", "it does nothing at a strength of 0"


def _reached(scenario: "Scenario", key: str) -> dict[str, set[presence.Ranges]]:
    """For each level, the rounds of the clients that take this key from there."""
    reached = defaultdict(set)
    for name, task in scenario.tasks.items():
        general = "" if getattr(task, key) is None else f"tasks.{name}."
        if len(task.clients) < scenario.count(name):
            reached[general].add(presence.ranges(task.presence, scenario.rounds))
        for at, own in task.clients.items():
            level = general if getattr(own, key) is None else f"tasks.{name}.clients.{at}."
            reached[level].add(presence.ranges(own.presence or task.presence, scenario.rounds))
    return reached
