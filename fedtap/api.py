"""`fedtap.run` and `fedtap.sweep`. Settings are checked before torch and Ray are imported."""

import os
from typing import TYPE_CHECKING

from fedtap.commands.display import Display
from fedtap.config.layers import load_scenario
from fedtap.config.text import Overrides
from fedtap.sweeps.space import load_space

if TYPE_CHECKING:
    from fedtap.results.load import Results


def run(
    scenario: str | os.PathLike[str] = "quick",
    overrides: Overrides = (),
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Run a scenario, or resume it, and return its rows of the four tables.

    `overrides` is `{"method.M": 5}` or `["method.M=5"]`. Raises `InputError` before training,
    and `RunError` if the run does not finish.
    """
    settings = load_scenario(scenario, overrides)
    with Display(quiet) as display:
        from fedtap.commands.run import run

        return run(settings, out, address, display)


def sweep(
    space: str | os.PathLike[str],
    overrides: Overrides = (),
    *,
    out: str | os.PathLike[str] | None = None,
    address: str | None = None,
    quiet: bool = False,
) -> "Results":
    """Run whatever is not yet done of a tune space, and return all its runs' rows.

    If any run fails, the others go on and a `RunError` follows; `load_results` still has them all.
    """
    settings = load_space(space, overrides)
    with Display(quiet) as display:
        from fedtap.commands.sweep import sweep

        return sweep(settings, out, address, display)()
