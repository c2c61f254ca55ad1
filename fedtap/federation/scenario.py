"""Everything that describes one run."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveInt,
    SerializeAsAny,
    ValidationInfo,
    field_validator,
    model_validator,
)

from fedtap.data import SOURCES
from fedtap.data.drift import Drift
from fedtap.data.settings import DataSettings
from fedtap.data.source import Source
from fedtap.errors import InputError, suggest
from fedtap.federation import presence
from fedtap.federation.settings import (
    Chance,
    ClientSettings,
    EvalSettings,
    ExecutionSettings,
    TaskSettings,
    TrainSettings,
)
from fedtap.methods import METHODS
from fedtap.methods.settings import MethodSettings
from fedtap.models.settings import ModelSettings
from fedtap.registry import Registry
from fedtap.settings import BadKey, Settings

CHOSEN_BY_NAME: dict[str, tuple[Registry, str]] = {
    "method": (METHODS, MethodSettings().name),
    "data": (SOURCES, DataSettings().name),
}
"""The groups whose keys depend on their `name`, with its registry and default."""


class Scenario(Settings):
    name: str = "scenario"
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    rounds: PositiveInt = 50
    clients_per_task: PositiveInt = 2
    tasks: dict[str, TaskSettings] = Field(min_length=1, max_length=120)
    dropout: Chance = 0.0
    """The chance that a client misses a round in which it is due."""
    drift: Drift = Drift()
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
    def clients(self) -> int:
        return len(self.tasks) * self.clients_per_task

    def label_of(self, task: str) -> str:
        return self.tasks[task].label or task

    @classmethod
    def _groups(cls) -> dict[str, type[Settings]]:
        return super()._groups() | {"method": METHODS.options(MethodSettings().name)}

    @field_validator("data", "method", mode="before")
    @classmethod
    def _by_name(cls, values: Any, info: ValidationInfo) -> Any:
        if not isinstance(values, Mapping):
            return values
        registry, default = CHOSEN_BY_NAME[str(info.field_name)]
        name = values.get("name", default)
        try:
            options = registry.options(str(name))
        except InputError as error:
            raise BadKey("name", name, error) from None
        return options.model_validate({**values, "name": name})

    @field_validator("tasks")
    @classmethod
    def _alphabetical(cls, tasks: dict[str, TaskSettings]) -> dict[str, TaskSettings]:
        """Clients are numbered in this order, so the order in the file changes nothing."""
        return dict(sorted(tasks.items()))

    @model_validator(mode="after")
    def _consistent(self) -> Self:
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
