"""Everything that describes one run."""

from collections.abc import Mapping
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

from fedtap.data import SOURCES
from fedtap.data.classes import ClassSource
from fedtap.data.curriculum import StageSettings
from fedtap.data.drift import Drift
from fedtap.data.settings import DataSettings
from fedtap.data.source import Source
from fedtap.errors import InputError, suggest
from fedtap.federation import interplay, presence
from fedtap.federation.settings import (
    Chance,
    ClientSettings,
    EvalSettings,
    ExecutionSettings,
    TaskSettings,
    TrainSettings,
)
from fedtap.methods import METHODS, STAGED_METHODS
from fedtap.methods.settings import MethodSettings
from fedtap.models.settings import ModelSettings
from fedtap.registry import Registry
from fedtap.settings import BadKey, Placement, Settings

CHOSEN_BY_NAME: dict[str, tuple[Registry, str]] = {
    "method": (METHODS, MethodSettings().name),
    "data": (SOURCES, DataSettings().name),
}
"""The groups whose keys depend on their `name`, with its registry and default."""


def registry_of(group: str, staged: bool) -> Registry:
    return STAGED_METHODS if staged and group == "method" else CHOSEN_BY_NAME[group][0]


def _check_applies(group: str, name: str, staged: bool) -> None:
    kind = "class-incremental" if staged else "dense-prediction"
    if group == "data":
        if issubclass(SOURCES[name], ClassSource) == staged:
            return
        fitting = [n for n in SOURCES.bundled if issubclass(SOURCES[n], ClassSource) == staged]
    else:
        fitting = list(registry_of(group, staged).bundled)
        if name in fitting or name not in registry_of(group, not staged).bundled:
            return
    raise InputError(f"it does not apply to a {kind} scenario. These do: {', '.join(fitting)}.")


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
    train: TrainSettings = TrainSettings()
    eval: EvalSettings = EvalSettings()
    execution: ExecutionSettings = ExecutionSettings()

    @property
    def source(self) -> Source:
        return SOURCES[self.data.name](self.data)  # type: ignore[arg-type]

    @property
    def methods(self) -> Registry:
        """Those that apply."""
        return registry_of("method", bool(self.stages))

    @property
    def clients(self) -> int:
        return len(self.tasks) * self.clients_per_task

    def label_of(self, task: str) -> str:
        return self.tasks[task].label or task

    def idle(self) -> dict[str, str]:
        return interplay.idle(self)

    def unset_means(self, scenario: "Scenario") -> dict[str, Any]:
        return interplay.unset_means(self)

    @classmethod
    def _groups(cls) -> dict[str, type[Settings]]:
        return super()._groups() | {"method": METHODS.options(MethodSettings().name)}

    @field_validator("data", "method", mode="before")
    @classmethod
    def _by_name(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, Mapping):
            return values
        group, staged = str(info.field_name), bool(info.data.get("stages"))
        registry, name = registry_of(group, staged), values.get("name", CHOSEN_BY_NAME[group][1])
        try:
            _check_applies(group, str(name), staged)
            options = registry.options(str(name))
        except InputError as error:
            raise BadKey("name", name, error) from None
        return options.model_validate({**values, "name": name})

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
        if self.stages:
            self._check_stages(self.stages)
        labels = self.source.labels
        self._check_drift("drift", self.drift)
        for name, task in self.tasks.items():
            if (label := self.label_of(name)) not in labels:
                key, value = (f"{name}.label", label) if task.label else (name, task.presence)
                reason = f"{self.data.name} has no such label. {suggest(label, labels)}"
                raise BadKey(f"tasks.{key}", value, reason)
            self._check_client(f"tasks.{name}", task)
            for position, client in task.clients.items():
                if position >= self.clients_per_task:
                    reason = f"positions count from 0, and clients_per_task={self.clients_per_task}"
                    raise BadKey(f"tasks.{name}.clients", position, reason)
                self._check_client(f"tasks.{name}.clients.{position}", client)
        return self

    def _check_stages(self, stages: StageSettings) -> None:
        if self.rounds % stages.count:
            reason = f"it must be a multiple of stages.count={stages.count}"
            raise BadKey("rounds", self.rounds, reason)
        for index, (name, task) in enumerate(self.tasks.items()):
            if index or task.presence != "active" or task.clients or task.dropout or task.drift:
                reason = "stages have one task, whose clients are all active. Write {class: active}"
                raise BadKey("tasks", name, reason)

    def _check_client(self, key: str, client: ClientSettings) -> None:
        if client.presence:
            try:
                presence.ranges(client.presence, self.rounds)
            except ValueError as error:
                raise BadKey(f"{key}.presence", client.presence, error) from None
        if client.drift:
            self._check_drift(f"{key}.drift", client.drift)

    def _check_drift(self, key: str, drift: Drift) -> None:
        for name, shift in (("classes", drift.classes), ("appearance", drift.appearance)):
            for bound in ("start", "end"):
                if (round := getattr(shift, bound, None) or 0) > self.rounds:
                    reason = f"it lies after the last round, since rounds={self.rounds}"
                    raise BadKey(f"{key}.{name}.{bound}", round, reason)
