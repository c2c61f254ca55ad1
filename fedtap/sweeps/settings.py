"""The keys of a tune space file."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Field,
    NonNegativeInt,
    PlainValidator,
    PositiveInt,
    field_validator,
    model_validator,
)

from fedtap.settings import BadKey, Settings

MAX_TRIALS = 20_000


class Range(Settings):
    low: float
    high: float
    log: bool = False
    whole: bool = False
    """Whether the key takes only integers. If false, the key's type decides."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.low >= self.high:
            raise BadKey("high", self.high, f"it must exceed low={self.low}")
        if self.log and self.low <= 0:
            raise BadKey("low", self.low, "a logarithmic range must start above 0")
        return self

    def __contains__(self, value: Any) -> bool:
        return isinstance(value, int | float) and self.low <= value <= self.high

    def draw(self, rng: np.random.Generator) -> float:
        low, high = self.low, self.high + self.whole
        value = math.exp(rng.uniform(*np.log([low, high]))) if self.log else rng.uniform(low, high)
        return math.floor(value) if self.whole else float(value)


def _axis(value: Any) -> list[Any] | Range:
    if isinstance(value, dict | Range) and value:
        return Range.model_validate(value)
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("expected values, as [5, 10], or a range, as {low: 0.1, high: 0.6}")
    return list(value)


Axis = Annotated[list[Any] | Range, PlainValidator(_axis)]


class SpaceSettings(Settings):
    scenario: str = "quick"
    search: Literal["grid", "one-at-a-time", "random", "optuna"] = "grid"
    samples: PositiveInt | None = None
    """Points that `random` and `optuna` try."""
    seeds: tuple[Annotated[int, Field(ge=0, lt=2**63)], ...] = Field(default=(0,), min_length=1)
    set: dict[str, Any] = Field(default_factory=dict)
    space: dict[str, Axis] = Field(default_factory=dict)
    cases: list[dict[str, Axis]] = Field(default_factory=list)
    """Grids of their own, each crossed with `space`."""
    search_seed: NonNegativeInt = 0
    asha: bool = False
    max_concurrent: PositiveInt | None = None

    @property
    def is_sampled(self) -> bool:
        return self.search in ("random", "optuna")

    @property
    def grids(self) -> list[dict[str, Any]]:
        """Each case's own keys come first, and stand."""
        return [case | self.space | case for case in self.cases or [{}]]

    @property
    def axes(self) -> dict[str, list[Any] | Range]:
        """`space`, after every value that a case gives to a key."""
        listed: dict[str, Any] = {}
        for key, axis in (item for case in self.cases for item in case.items()):
            assert isinstance(axis, list)
            listed[key] = [*(known := listed.get(key, [])), *(v for v in axis if v not in known)]
        return listed | self.space

    @property
    def trials(self) -> int:
        """At most this many; settings that a method ignores make it fewer."""
        sizes = [[len(a) for a in grid.values() if isinstance(a, list)] for grid in self.grids]
        points = sum(map(math.prod, sizes)) if self.search == "grid" else sum(sizes[0]) + 1
        return (self.samples or points) * len(self.seeds)

    @field_validator("seeds", mode="before")
    @classmethod
    def _a_list(cls, seeds: Any) -> Any:
        if not isinstance(seeds, list | tuple):
            raise ValueError("list the seeds, as [0, 1, 2]")
        return seeds

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({*self.seeds}) < len(self.seeds):
            raise BadKey("seeds", list(self.seeds), "a seed is repeated")
        if self.is_sampled and not self.samples:
            raise BadKey("search", self.search, "it needs `samples`, the number of points to try")
        if self.samples and not self.is_sampled:
            raise BadKey(
                "samples", self.samples, f"search={self.search} tries every value; set samples=null"
            )
        if self.search_seed and not self.is_sampled:
            reason = f"search={self.search} draws nothing. Remove it, or use `seeds`"
            raise BadKey("search_seed", self.search_seed, reason)
        if "tasks" not in self.set and any("tasks" in grid for grid in self.grids):
            for key in (key for key in self.set if key.startswith("tasks.")):
                reason = "the swept `tasks` would replace it. Write it into those"
                raise BadKey(f"set.{key}", self.set[key], reason)
        if self.cases and self.search != "grid":
            raise BadKey("search", self.search, "`cases` are grids, so they need search=grid")
        cases = [("cases", case) for case in self.cases]
        for group, values in [("set", self.set), ("space", self.space), *cases]:
            if "seed" in values:
                raise BadKey(f"{group}.seed", values["seed"], "use `seeds`, as seeds=[0,1,2]")
            for key, axis in values.items():
                if isinstance(axis, Range) and not self.is_sampled:
                    reason = "a range needs search=random or search=optuna; or list the values"
                    raise BadKey(f"{group}.{key}", f"{axis.low} to {axis.high}", reason)
        if self.asha and len(self.seeds) > 1:
            raise BadKey(
                "asha", True, "it needs a single seed, since a point needs all of its seeds"
            )
        if self.trials > MAX_TRIALS:
            reason = f"{self.trials:,} trials are over the limit of {MAX_TRIALS:,}; split the sweep"
            raise BadKey("search", self.search, reason)
        return self
