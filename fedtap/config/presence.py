"""When a task or a client takes part: a named state, or ranges of rounds."""

from contextlib import suppress
from itertools import pairwise
from typing import Annotated, Any

from pydantic import BeforeValidator

from fedtap.errors import suggest

STATES = ("active", "inactive", "left", "new")
Ranges = tuple[tuple[int, int], ...]
"""First and last rounds, counted from 1, in order and with gaps between them."""


def _parse(value: Any) -> str | Ranges:
    form = "Ranges of rounds are written [[1, 15], [36, 50]]."
    if isinstance(value, str):
        if value not in STATES:
            raise ValueError(f"no such state. {suggest(value, STATES)} {form}")
        return value
    if not (isinstance(value, list | tuple) and value and all(map(_is_range, value))):
        raise ValueError(f"expected one of {', '.join(STATES)}, or ranges. {form}")
    merged: list[tuple[int, int]] = []
    for first, last in sorted(map(tuple, value)):
        if merged and first <= merged[-1][1]:
            raise ValueError(f"two ranges overlap in round {first}")
        merged.append((merged.pop()[0] if merged and first == merged[-1][1] + 1 else first, last))
    return tuple(merged)


def _is_range(pair: Any) -> bool:
    return (
        isinstance(pair, list | tuple)
        and [type(bound) for bound in pair] == [int, int]
        and 1 <= pair[0] <= pair[1]
    )


Presence = Annotated[str | Ranges, BeforeValidator(_parse)]


def tenths(count: int, rounds: int) -> int:
    """That many tenths of the run, to the nearest round, halves going up."""
    return (count * rounds + 5) // 10


def ranges(presence: str | Ranges, rounds: int) -> Ranges:
    """Named states scale with the run, which gives both halves of the paper's Table 8."""
    if not isinstance(presence, str):
        if presence[-1][1] > rounds:
            raise ValueError(f"it ends after the last round, since rounds={rounds}")
        return presence
    spans = {
        "active": ((1, rounds),),
        "inactive": ((1, tenths(3, rounds)), (tenths(7, rounds) + 1, rounds)),
        "left": ((1, tenths(4, rounds)),),
        "new": ((tenths(6, rounds) + 1, rounds),),
    }[presence]
    empty = any(first > last for first, last in spans)
    if empty or any(before[1] + 1 >= after[0] for before, after in pairwise(spans)):
        raise ValueError(f"this state vanishes at rounds={rounds}; use rounds=3 or more")
    return spans


def named(presence: str | Ranges, rounds: int) -> str | Ranges:
    """The state that has exactly these ranges, if there is one."""
    for name in STATES:
        with suppress(ValueError):
            if ranges(name, rounds) == presence:
                return name
    return presence


def state(spans: Ranges, rounds: int) -> str:
    """The named state that these ranges amount to."""
    if spans[-1][1] < rounds:
        return "left"
    if len(spans) > 1:
        return "inactive"
    return "new" if spans[0][0] > 1 else "active"
