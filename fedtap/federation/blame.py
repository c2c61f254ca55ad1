"""Turns whatever goes wrong in a client into an error that names it and the round."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from fedtap.errors import RunError
from fedtap.federation.timeline import Member


@contextmanager
def blaming(member: Member, round: int) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        message = f"client {member.id} ({member.task}) failed in round {round}: {error}"
        if not isinstance(error, FloatingPointError):
            message += "\n" + "".join(traceback.format_exception(error)).rstrip()
        raise RunError(message) from error
