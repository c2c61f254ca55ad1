"""The `eval`, `execution` and `tasks` settings."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, field_validator

from fedtap.config.presence import Presence, named
from fedtap.data.drift import Drift
from fedtap.settings import Chance, Placement, Settings


class EvalSettings(Settings):
    every: NonNegativeInt = 5
    """Rounds between points of the curves; 0 leaves only pauses, returns and exits."""
    subset: PositiveInt = 64
    """Images of each split behind a point of the curves."""
    clients: PositiveInt | None = None
    """Of each task, the most that are scored. If unset, all, or 50 where clients are drawn."""
    thresholds: int = Field(default=99, ge=1, le=255)
    """How many odsF tries."""
    threads: Annotated[PositiveInt, Placement] = 1
    """How many images odsF works on at once, in each actor."""
    flops: bool = False
    """Count each round's floating-point operations. The time this takes is not recorded."""
    when: Literal["before-aggregation", "after-aggregation"] = "before-aggregation"


class ExecutionSettings(Settings):
    mode: Annotated[Literal["actors", "inline"], Placement] = "actors"
    workers: Annotated[PositiveInt | None, Placement] = None
    """Client actors; as many as fit if unset."""
    gpus_per_client: Annotated[float | None, Placement] = Field(default=None, ge=0, le=1)
    """The share of a GPU that each client actor holds; worked out from the cluster if unset."""
    threads: PositiveInt = 1
    """CPU threads per client. They change the numbers, by rounding."""
    save_models: Annotated[bool | None, Placement] = None
    """Keep each client's final model; if unset, runs do and sweeps do not."""
    checkpoint_every: Annotated[PositiveInt | None, Placement] = None
    """In rounds; if unset, as often as costs under 5% of the time."""

    @field_validator("gpus_per_client")
    @classmethod
    def _ray_can_count_it(cls, share: float | None) -> float | None:
        if share and share < 0.0001:
            raise ValueError("Ray's smallest share is 0.0001; 0 asks for no GPU")
        return share


class ClientSettings(Settings):
    """Whatever is unset comes from the client's task, and then from the scenario."""

    presence: Presence | None = None
    dropout: Chance | None = None
    drift: Drift | None = None
    amount: PositiveFloat | None = None
    """The size of a client's share of the equal partition, where a usual one is 1."""

    def plain(self, rounds: int) -> Self:
        """With the name of a state in place of its ranges."""
        return self.model_copy(update={"presence": self.presence and named(self.presence, rounds)})


class TaskSettings(ClientSettings):
    presence: Presence
    count: PositiveInt | None = None
    """Its clients, in place of `clients_per_task`."""
    names: tuple[str, ...] = ()
    """Of its first clients. A name that several tasks list is one client with all those tasks."""
    clients: dict[NonNegativeInt, ClientSettings] = Field(default_factory=dict)
    """Exceptions, by a client's position within the task, from 0."""
    label: str | None = None
    """The data set's label map; the one with the task's name if unset."""
    kind: str | None = None
    """A bundled task or a plug-in; the label's own kind if unset."""
    weight: PositiveFloat | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    """A plug-in's own settings."""

    @field_validator("names", mode="before")
    @classmethod
    def _each_once(cls, names: Any) -> Any:
        if not isinstance(names, list | tuple):
            return names
        names = [str(name) if type(name) is int else name for name in names]
        if len(set(map(repr, names))) < len(names):
            raise ValueError("list each name once")
        return names

    def plain(self, rounds: int) -> Self:
        """Also without the clients for which nothing is set."""
        clients = {at: c.plain(rounds) for at, c in self.clients.items() if c != ClientSettings()}
        return super().plain(rounds).model_copy(update={"clients": clients})

    def idle(self) -> dict[str, str]:
        return {"options.weight": "it does nothing beside `weight`"} if self.weight else {}
