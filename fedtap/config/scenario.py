"""Everything that describes one run."""

from collections.abc import Mapping
from itertools import product
from pkgutil import resolve_name
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializeAsAny,
    SerializerFunctionWrapHandler,
    ValidationInfo,
    field_validator,
    model_serializer,
    model_validator,
)

from fedtap.config import interplay, presence
from fedtap.config.settings import ClientSettings, EvalSettings, ExecutionSettings, TaskSettings
from fedtap.data import SOURCES
from fedtap.data.curriculum import StageSettings
from fedtap.data.drift import Drift
from fedtap.data.settings import DataSettings
from fedtap.data.source import Source
from fedtap.errors import InputError, suggest
from fedtap.methods import METHODS
from fedtap.methods.fedtap.settings import FedTAPSettings
from fedtap.methods.settings import MethodSettings
from fedtap.models.settings import ModelSettings
from fedtap.optimisers.settings import ServerSettings, TrainSettings
from fedtap.provenance import plugins
from fedtap.registry import Registry
from fedtap.settings import BadKey, Chance, Placement, Settings

CHOSEN_BY_NAME = {"method": MethodSettings().name, "data": DataSettings().name}
"""The groups whose keys depend on their `name`, with its default."""


def class_of(group: str, name: str, staged: bool) -> Any:
    """The method or data set of this name, in the form that the scenario can offer its needs."""
    registry: Registry = METHODS if group == "method" else SOURCES
    offers = None, "stages" if staged else "label maps"

    def fitting(name: str) -> list[type]:
        return [form for form in registry.forms(name) if form.needs in offers]

    if forms := fitting(name):
        return forms[0]
    kind = "class-incremental" if staged else "dense-prediction"
    others = ", ".join(filter(fitting, registry.bundled))
    raise InputError(f"it does not apply to a {kind} scenario. These do: {others}.")


def options_of(group: str, name: str, staged: bool) -> type[Settings]:
    """An edit takes effect here, as settings are read, and never in the middle of a run."""
    plugins.refresh()
    return class_of(group, name, staged).Options


class Scenario(Settings):
    name: Annotated[str, Placement] = "scenario"
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    rounds: PositiveInt = 50
    clients_per_task: PositiveInt = 2
    tasks: dict[str, TaskSettings] = Field(min_length=1, max_length=120)
    dropout: Chance = 0.0
    """The chance that a client misses a round in which it is due."""
    drift: Drift = Drift()
    stages: StageSettings | None = None
    """Makes the scenario class-incremental."""
    data: SerializeAsAny[DataSettings] = Field({}, validate_default=True)
    model: ModelSettings = ModelSettings()
    method: SerializeAsAny[MethodSettings] = Field({}, validate_default=True)
    train: TrainSettings = Field({}, validate_default=True)
    server: ServerSettings = ServerSettings()
    eval: EvalSettings = EvalSettings()
    execution: ExecutionSettings = ExecutionSettings()

    @property
    def source(self) -> Source:
        return SOURCES[self.data.name](self.data)  # type: ignore[arg-type]

    @property
    def problem_class(self) -> Any:
        """Found by name, so that only the problem in use counts for a run's id."""
        name = "class_incremental:ClassIncremental" if self.stages else "dense:DensePrediction"
        return resolve_name(f"fedtap.problems.{name}")

    @property
    def method_class(self) -> Any:
        return class_of("method", self.method.name, bool(self.stages))

    @property
    def clients(self) -> int:
        return len(self.tasks) * self.clients_per_task

    @property
    def levels(self) -> dict[str, "Scenario | ClientSettings"]:
        """All that can set drop-out and drift, by what its keys start with."""
        levels: dict[str, Scenario | ClientSettings] = {"": self}
        for name, task in self.tasks.items():
            levels[f"tasks.{name}."] = task
            levels |= {f"tasks.{name}.clients.{at}.": own for at, own in task.clients.items()}
        return levels

    def label_of(self, task: str) -> str:
        return self.tasks[task].label or task

    def kind_of(self, task: str) -> str:
        return self.tasks[task].kind or self.source.labels[self.label_of(task)].kind

    def idle(self) -> dict[str, str]:
        return interplay.idle(self)

    def unset_means(self, scenario: "Scenario") -> dict[str, Any]:
        return interplay.unset_means(self)

    @classmethod
    def _groups(cls) -> dict[str, type[Settings]]:
        return super()._groups() | {"method": FedTAPSettings}

    @field_validator("data", "method", mode="before")
    @classmethod
    def _by_name(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, Mapping):
            return values
        group, staged = str(info.field_name), bool(info.data.get("stages"))
        name = values.get("name", CHOSEN_BY_NAME[group])
        try:
            options = options_of(group, str(name), staged)
        except InputError as error:
            raise BadKey("name", name, error) from None
        return options.model_validate({**values, "name": name})

    @field_validator("train", mode="before")
    @classmethod
    def _defaults_with_stages(cls, values: Any, info: ValidationInfo) -> Any:
        if not (info.data.get("stages") and isinstance(values, Mapping)):
            return values
        epochs = None if values.get("samples_per_round") else 5
        return {"schedule": "constant", "epochs": epochs, **values}

    @field_validator("tasks")
    @classmethod
    def _in_one_spelling(
        cls, tasks: dict[str, TaskSettings], info: ValidationInfo
    ) -> dict[str, TaskSettings]:
        """Clients are numbered alphabetically, so the order in the file changes nothing."""
        rounds = info.data.get("rounds", 1)
        return {name: task.plain(rounds) for name, task in sorted(tasks.items())}

    @model_serializer(mode="wrap")
    def _without_absent_stages(self, dump: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in dump(self).items() if key != "stages" or value}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.stages and self.rounds % self.stages.count:
            reason = f"it must be a multiple of stages.count={self.stages.count}"
            raise BadKey("rounds", self.rounds, reason)
        if self.stages and len(self.tasks) > 1:
            raise BadKey("tasks", max(self.tasks), "stages have one task. Write {class: active}")
        labels = self.source.labels
        for name, task in self.tasks.items():
            if (label := self.label_of(name)) not in labels:
                key, value = (f"{name}.label", label) if task.label else (name, task.presence)
                reason = f"{self.data.name} has no such label. {suggest(label, labels)}"
                raise BadKey(f"tasks.{key}", value, reason)
            if (position := max(task.clients, default=0)) >= self.clients_per_task:
                reason = f"positions count from 0, and clients_per_task={self.clients_per_task}"
                raise BadKey(f"tasks.{name}.clients", position, reason)
        for prefix, level in self.levels.items():
            self._check_rounds(prefix, level)
        return self

    def _check_rounds(self, prefix: str, level: "Scenario | ClientSettings") -> None:
        if isinstance(level, ClientSettings) and level.presence:
            try:
                presence.ranges(level.presence, self.rounds)
            except ValueError as error:
                raise BadKey(f"{prefix}presence", level.presence, error) from None
        for name, bound in product(interplay.SHIFTS, ("start", "end")):
            shift = getattr(level.drift, name, None)
            if (round := getattr(shift, bound, None) or 0) > self.rounds:
                reason = f"it lies after the last round, since rounds={self.rounds}"
                raise BadKey(f"{prefix}drift.{name}.{bound}", round, reason)
