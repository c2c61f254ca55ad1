"""Failures that users see as a message instead of a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A setting or a file is wrong. The message names it and the cure."""


class RunError(RuntimeError):
    """The input was accepted, but the work did not finish."""


class StoreError(RunError):
    """The output cannot be written or read. What it already holds is intact."""


class DamagedFile(RunError):
    """A stored file is missing, or is not as it was written. The message is its path."""


class ClientsLost(RunError):
    """A process that held clients has died. The run can resume from its checkpoint."""


def suggest(name: object, valid: Iterable[str]) -> str:
    """One sentence that points from a wrong name to the nearest valid one, and lists them all."""
    by_spelling = {choice.lower(): choice for choice in valid}
    nearest = get_close_matches(str(name).lower(), by_spelling, n=1, cutoff=0.5)
    guess = f"Did you mean {by_spelling[nearest[0]]}? " if nearest else ""
    return f"{guess}Valid: {', '.join(by_spelling.values())}."
