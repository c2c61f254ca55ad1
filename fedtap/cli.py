"""The command line: parse, call, print. Each command imports what it needs, so help is quick."""

import sys
from typing import Annotated

import typer

import fedtap
from fedtap.commands.display import Display, console
from fedtap.errors import InputError, RunError
from fedtap.garbage import collect_rarely

app = typer.Typer(
    help="Simulate and sweep federated multi-task continual learning on Ray.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Overrides = Annotated[
    list[str] | None, typer.Argument(metavar="[KEY=VALUE]...", show_default=False)
]
Out = Annotated[
    str | None, typer.Option(help="A folder or URI for the results. Default: results/NAME.")
]
Address = Annotated[
    str | None,
    typer.Option(help="A Ray cluster's HOST:PORT. Default: RAY_ADDRESS, or a private Ray."),
]
Scenario = Annotated[str, typer.Argument(help="A bundled name or a YAML file.")]
Name = Annotated[str, typer.Argument(help="As `fedtap status` shows it.")]


@app.command()
def run(
    scenario: Scenario = "quick",
    overrides: Overrides = None,
    out: Out = None,
    address: Address = None,
) -> None:
    """Run one scenario. The same command again resumes it."""
    fedtap.run(*_default_to_quick(scenario, overrides), out=out, address=address)


@app.command()
def sweep(
    space: Annotated[str, typer.Argument(help="A bundled name or a YAML file.")],
    overrides: Overrides = None,
    out: Out = None,
    address: Address = None,
) -> None:
    """Run every trial of a tune space that is not yet done."""
    from fedtap.sweeps.space import load_space

    settings = load_space(space, overrides or ())
    with Display() as display:
        from fedtap.commands.sweep import sweep

        sweep(settings, out, address, display)


@app.command()
def plan(
    name: Annotated[str, typer.Argument(metavar="[SCENARIO|SPACE]")] = "quick",
    overrides: Overrides = None,
    address: Address = None,
) -> None:
    """Show the timeline, trials, placement and memory. Runs nothing."""
    from fedtap.commands.preview import preview

    preview(*_default_to_quick(name, overrides), address, Display())


@app.command()
def sheet(
    scenario: Scenario = "quick",
    overrides: Overrides = None,
    out: Out = None,
    images: Annotated[int, typer.Option(min=1, max=64, help="How many test images.")] = 6,
) -> None:
    """Draw images and labels to OUT/sheet.png, with predictions if this run is done there."""
    from fedtap.config.layers import load_scenario

    settings = load_scenario(*_default_to_quick(scenario, overrides))
    from fedtap.commands.sheet import sheet

    with Display() as display:
        sheet(settings, out, images, display)


@app.command()
def report(
    location: Annotated[str, typer.Argument(metavar="DIR", help="The --out of a run or a sweep.")],
) -> None:
    """Write DIR/report/index.html, with its tables and figures beside it."""
    from fedtap.commands.report import write_report

    console().print(f"The report is in {write_report(location, Display().note)}", soft_wrap=True)


@app.command("list")
def list_() -> None:
    """Show the bundled scenarios, tune spaces, methods, data sets and tasks."""
    from fedtap.commands.listing import list_bundled

    list_bundled()


@app.command()
def status(address: Address = None) -> None:
    """Show the runs in progress on a cluster."""
    from fedtap.commands import manage

    manage.status(address, Display())


@app.command()
def attach(name: Name, address: Address = None) -> None:
    """Follow a run on a cluster to its end."""
    from fedtap.commands import manage

    with Display() as display:
        manage.attach(name, address, display)


@app.command()
def stop(
    name: Name,
    now: Annotated[
        bool, typer.Option("--now", help="Kill it, losing what followed its last checkpoint.")
    ] = False,
    address: Address = None,
) -> None:
    """Stop a run on a cluster, so that it can be resumed."""
    from fedtap.commands import manage

    manage.stop(name, now, address, Display())


def _default_to_quick(first: str, others: list[str] | None) -> tuple[str, list[str]]:
    """The scenario may be left out before the overrides."""
    if "=" in first and not first.endswith((".yaml", ".yml")):
        return "quick", [first, *(others or [])]
    return first, others or []


def main() -> None:
    collect_rarely()
    try:
        app(prog_name="fedtap")
    except (InputError, RunError) as error:
        console(stderr=True).print(f"Error: {error}", soft_wrap=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
