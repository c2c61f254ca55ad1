"""What a run tells those who watch it, and how they end it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Progress:
    round: int
    rounds: int
    losses: dict[str, float] = field(default_factory=dict)
    """The round's training loss, by task."""
    prototypes: int = 0
    holdout_score: float | None = None
    """From each client's most recent evaluation."""
    finished: bool = False
    """Whether the run has ended, in whatever way."""
    error: str = ""
    """Why it ended without a row in the results."""
    note: str = ""
    """Something to tell the user, such as what the run is waiting for."""
    parted: dict[str, str] = field(default_factory=dict)
    """The runs that no longer follow this one, each with what it did otherwise."""
    followed: int = 0
    """How many rounds other runs have played on this one's clients."""


class Stop(Exception):
    """Throw this into `play` to end the run between two rounds, with the status `stopped`."""

    def __init__(self, reason: str, resumable: bool = True) -> None:
        super().__init__(reason)
        self.resumable = resumable
