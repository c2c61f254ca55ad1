"""How a client's training data changes over the rounds."""

from typing import Self

from pydantic import Field, PositiveInt, model_validator

from fedtap.settings import BadKey, Settings


class Shift(Settings):
    """Rises evenly from round `start` to its `strength` at `end`; sudden if they are equal."""

    strength: float = Field(default=1.0, ge=0, le=1)
    start: PositiveInt = 1
    end: PositiveInt | None = None
    """The run's last round if unset."""

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if self.end is not None and self.end < self.start:
            raise BadKey("end", self.end, f"it lies before start={self.start}")
        return self

    def level(self, round: int, rounds: int) -> float:
        progress = (round - self.start + 1) / ((self.end or rounds) - self.start + 1)
        return self.strength * min(max(progress, 0), 1)


class Drift(Settings):
    resample: bool = True
    """Draw a new sample of the client's share each round, which is the paper's temporal shift."""
    classes: Shift | None = None
    appearance: Shift | None = None
