"""Which keys of a scenario are idle, or say nothing new, because of keys in other groups."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from fedtap.config import presence
from fedtap.config.settings import ClientSettings
from fedtap.data.curriculum import Convnet, StageSettings
from fedtap.data.drift import Shift

if TYPE_CHECKING:
    from fedtap.config.scenario import Scenario

DENSE_ONLY = (
    *("data.partition", "data.resize_labels", "model.decoder_width", "model.embedding_width"),
    *("eval.subset", "eval.thresholds", "eval.when"),
)
SHIFTS = ("classes", "appearance")


class _Client(NamedTuple):
    ranges: presence.Ranges
    dropout: str
    drift: str
    """What the keys that apply to it start with."""


def idle(scenario: "Scenario") -> dict[str, str]:
    own = _staged(scenario, scenario.stages) if scenario.stages else _dense(scenario)
    return dict(_unreached(scenario)) | dict(own)


def unset_means(scenario: "Scenario") -> dict[str, Any]:
    meanings: dict[str, Any] = {}
    labels = scenario.source.labels
    for name, task in scenario.tasks.items():
        label = labels[scenario.label_of(name)]
        meanings |= {f"tasks.{name}.label": name, f"tasks.{name}.kind": label.kind}
        for key in ("presence", "dropout", "drift"):
            general, own = getattr(scenario, key, None), getattr(task, key)
            meanings[f"tasks.{name}.{key}"] = general
            for position in task.clients:
                meanings[f"tasks.{name}.clients.{position}.{key}"] = general if own is None else own
    for prefix, level in _levels(scenario).items():
        for key in SHIFTS if level.drift else ():
            meanings[f"{prefix}drift.{key}"] = Shift(strength=0)
            if getattr(level.drift, key):
                meanings[f"{prefix}drift.{key}.end"] = scenario.rounds
    return meanings


def _dense(scenario: "Scenario") -> Iterator[tuple[str, str]]:
    if scenario.data.partition == "equal":
        yield "data.alpha", "it does nothing without data.partition=dirichlet"
    labels, tasks = scenario.source.labels, scenario.tasks
    if not any(
        tasks[name].kind or labels[scenario.label_of(name)].kind == "edge" for name in tasks
    ):
        yield "eval.thresholds", "it does nothing without an edge task"
    clients, every = list(_clients(scenario)), scenario.eval.every
    if not any(_has_curve(client.ranges, every) for client in clients):
        yield "eval.subset", f"it does nothing, since eval.every={every} leaves only final scores"


def _has_curve(ranges: presence.Ranges, every: int) -> bool:
    """Whether a client is scored before its last round."""
    first, last = ranges[0]
    return len(ranges) > 1 or (every > 0 and first + -first % every < last)


def _staged(scenario: "Scenario", stages: StageSettings) -> Iterator[tuple[str, str]]:
    for key in DENSE_ONLY:
        yield key, "it does not apply to class-incremental scenarios"
    if not stages.public_classes or scenario.clients == 1:
        yield "data.alpha", "it does nothing where clients share no class"
    if stages.convnet != Convnet():
        from fedtap.models.backbone import is_vit  # importing timm takes seconds

        if not is_vit(encoder := scenario.model.encoder):
            yield "stages.convnet", f"it does nothing, since model.encoder={encoder} is no ViT"


def _unreached(scenario: "Scenario") -> Iterator[tuple[str, str]]:
    """A clock, drop-out and drift that change no round of any client."""
    clients, levels = list(_clients(scenario)), _levels(scenario)
    if all(c.ranges == ((1, scenario.rounds),) and not levels[c.dropout].dropout for c in clients):
        yield "train.clock", "it does nothing where every client takes part in every round"
    for prefix, level in levels.items():
        spans = [span for c in clients if c.dropout == prefix for span in c.ranges]
        if level.dropout is not None and all(last - first < 2 for first, last in spans):
            yield f"{prefix}dropout", "it applies to no client that can miss a round"
        lasts = [c.ranges[-1][1] for c in clients if c.drift == prefix]
        if level.drift and not lasts:
            yield f"{prefix}drift", "it does nothing, since a more specific drift always applies"
        if level.drift and scenario.train.epochs and not level.drift.classes:
            yield f"{prefix}drift.resample", "it does nothing, since an epoch takes every image"
        for key in SHIFTS if lasts else ():
            if (shift := getattr(level.drift, key)) and shift.start > max(lasts):
                yield (
                    f"{prefix}drift.{key}",
                    "it does nothing, since it starts after its clients left",
                )
            elif shift and not shift.strength:
                for bound in ("start", "end"):
                    yield f"{prefix}drift.{key}.{bound}", "it does nothing at a strength of 0"


def _levels(scenario: "Scenario") -> dict[str, "Scenario | ClientSettings"]:
    """All that can set drop-out and drift, by what its keys start with."""
    levels: dict[str, Scenario | ClientSettings] = {"": scenario}
    for name, task in scenario.tasks.items():
        levels[f"tasks.{name}."] = task
        levels |= {f"tasks.{name}.clients.{at}.": client for at, client in task.clients.items()}
    return levels


def _clients(scenario: "Scenario") -> Iterator[_Client]:
    """A task's clients without exceptions count as one."""
    levels = _levels(scenario)
    for name, task in scenario.tasks.items():
        owns = {f"tasks.{name}.clients.{at}.": client for at, client in task.clients.items()}
        if len(owns) < scenario.clients_per_task:
            owns[f"tasks.{name}."] = task
        for prefix, own in owns.items():
            dropout, drift = (
                next(
                    p for p in (prefix, f"tasks.{name}.", "") if getattr(levels[p], key) is not None
                )
                for key in ("dropout", "drift")
            )
            spans = presence.ranges(own.presence or task.presence, scenario.rounds)
            yield _Client(spans, dropout, drift)
