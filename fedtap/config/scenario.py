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
from fedtap.config.kinds import PROBLEMS, class_of, options_of, problem_kind
from fedtap.config.settings import ClientSettings, EvalSettings, ExecutionSettings, TaskSettings
from fedtap.data import SOURCES
from fedtap.data.curriculum import StageSettings
from fedtap.data.drift import Drift
from fedtap.data.settings import DataSettings
from fedtap.data.site_layouts import with_sites
from fedtap.data.source import Source
from fedtap.errors import InputError, suggest
from fedtap.methods.fedtap.settings import FedTAPSettings
from fedtap.methods.settings import MethodSettings
from fedtap.models.settings import LENETS, ModelSettings
from fedtap.optimisers.settings import ServerSettings, TrainSettings
from fedtap.settings import BadKey, Chance, Placement, Settings

CHOSEN_BY_NAME = {"method": MethodSettings().name, "data": DataSettings().name}
"""The groups whose keys depend on their `name`, with its default."""


class Scenario(Settings):
    name: Annotated[str, Placement] = "scenario"
    seed: NonNegativeInt = Field(default=0, lt=2**63)
    rounds: PositiveInt = 50
    clients_per_task: PositiveInt = 2
    clients_per_round: int | float | None = None
    """How many of those present are drawn in each round or, below 1, what share of them."""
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
        source = SOURCES[self.data.name](self.data)  # type: ignore[arg-type]
        return with_sites(source) if self.data.partition == "sites" else source

    @property
    def problem_kind(self) -> str:
        return problem_kind(bool(self.stages), self.data.name)

    @property
    def problem_class(self) -> Any:
        """Found by name, so that only the problem in use counts for a run's id."""
        return resolve_name(f"fedtap.problems.{PROBLEMS[self.problem_kind]}")

    @property
    def method_class(self) -> Any:
        return class_of("method", self.method.name, self.problem_kind)

    @property
    def clients(self) -> int:
        """One with several tasks counts once."""
        names = [name for task in self.tasks.values() for name in task.names]
        return sum(map(self.count, self.tasks)) - len(names) + len(set(names))

    def count(self, task: str) -> int:
        own = self.tasks[task]
        if self.data.partition == "sites" and own.names:
            return len(own.names)
        return own.count or self.clients_per_task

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
        data = getattr(info.data.get("data"), "name", CHOSEN_BY_NAME["data"])
        try:
            options = options_of(group, str(name), staged, data)
        except InputError as error:
            raise BadKey("name", name, error) from None
        return options.model_validate({**values, "name": name})

    @field_validator("train", mode="before")
    @classmethod
    def _defaults_of_the_problem(cls, values: Any, info: ValidationInfo) -> Any:
        """Classifiers, and clients with unequal amounts of data, make passes over their own."""
        data, tasks = info.data.get("data"), info.data.get("tasks", {}).values()
        if not (data and isinstance(values, Mapping)):
            return values
        if info.data.get("stages"):
            epochs = None if values.get("samples_per_round") else 5
            return {"schedule": "constant", "epochs": epochs, **values}
        amounts = (own.amount for task in tasks for own in (task, *task.clients.values()))
        is_unequal = data.partition in ("sites", "classes") or data.imbalance or any(amounts)
        passes = is_unequal or problem_kind(False, data.name) == "classification"
        return {"epochs": 1, **values} if passes and not values.get("samples_per_round") else values

    @field_validator("clients_per_round", mode="before")
    @classmethod
    def _count_or_share(cls, value: Any) -> Any:
        is_number = type(value) in (int, float)
        if value is None or (is_number and 0 < value < 1):
            return value
        if is_number and value >= 1 and (type(value) is int or (value > 1 and value.is_integer())):
            return int(value)
        raise ValueError("give a whole number, or a share below 1. Leave it unset for all clients")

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
        if self.problem_kind != "dense-prediction" and len(self.tasks) > 1:
            reason = "a classifier has one task. Write {class: active}"
            raise BadKey("tasks", max(self.tasks), reason)
        labels = self.source.labels
        for name, task in self.tasks.items():
            if (label := self.label_of(name)) not in labels:
                key, value = (f"{name}.label", label) if task.label else (name, task.presence)
                reason = f"{self.data.name} has no such label. {suggest(label, labels)}"
                raise BadKey(f"tasks.{key}", value, reason)
            self._check_count(name, task)
        if (
            self.model.encoder in LENETS
            and not self.model.name
            and self.problem_kind == "dense-prediction"
        ):
            raise BadKey("model.encoder", self.model.encoder, "it is for classification alone")
        for prefix, level in self.levels.items():
            self._check_rounds(prefix, level)
        return self

    def _check_count(self, name: str, task: TaskSettings) -> None:
        if self.data.partition == "sites" and not task.names:
            return  # they are yet to be looked up
        count = self.count(name)
        have = f"{name} has {count} clients. Raise tasks.{name}.count or clients_per_task"
        if (position := max(task.clients, default=0)) >= count:
            raise BadKey(f"tasks.{name}.clients", position, f"positions count from 0, and {have}")
        if len(task.names) > count:
            raise BadKey(f"tasks.{name}.names", list(task.names), have)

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
