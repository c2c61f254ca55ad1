"""Progress on standard error: a live bar on a terminal, and plain lines anywhere else."""

from datetime import timedelta
from time import monotonic
from typing import Self

from rich import progress
from rich.console import Console, RenderableType
from rich.table import Column

LINE_SECONDS = 2
"""Plain lines are at least this far apart."""


def console(stderr: bool = False, quiet: bool = False) -> Console:
    """Users' text is never read as markup, and a pipe gets lines that are not folded."""
    made = Console(stderr=stderr, quiet=quiet, markup=False, emoji=False, highlight=False)
    if not (made.is_terminal or made.is_jupyter):
        made.width = 200
    return made


class Display:
    def __init__(self, quiet: bool = False) -> None:
        self._out, self._err = console(quiet=quiet), console(stderr=True, quiet=quiet)
        self._bar = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=20),
            progress.TextColumn(
                "{task.fields[detail]}", markup=False, table_column=Column(ratio=1, no_wrap=True)
            ),
            console=self._err,
            transient=True,
            expand=True,
            disable=not self._err.is_terminal,
        )
        self._task = self._bar.add_task("Preparing", total=None, detail="")
        self._stage = self._last_note = self._last_label = ""
        self._began, self._printed = (0.0, 0.0), 0.0

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self._bar.stop()
        if kind is KeyboardInterrupt:
            self.note(
                "Interrupted. The same command resumes. A run on a cluster goes on meanwhile."
            )

    def note(self, text: str) -> None:
        if text and text != self._last_note:
            self._err.print(text, soft_wrap=True)
            self._last_note = text

    def show(self, *results: RenderableType) -> None:
        """End the progress display, and print to standard output."""
        self._bar.stop()
        for result in results:
            self._out.print(result, soft_wrap=isinstance(result, str))

    def advance(
        self, stage: str, done: float, total: int, detail: str = "", count: int | None = None
    ) -> None:
        """`count` is shown in place of `done`, where that includes unfinished work."""
        now, first = monotonic(), stage != self._stage
        if first:
            self._stage, self._began = stage, (now, done)
        label = f"{stage} {int(done) if count is None else count}/{total}"
        detail = "  ".join(filter(None, [self._time_left(now, done, total), detail]))
        self._bar.update(self._task, description=label, completed=done, total=total, detail=detail)
        due = first or done == total or now - self._printed > LINE_SECONDS
        if self._bar.disable and due and label != self._last_label:
            self._err.print(f"{label}  {detail}".rstrip(), soft_wrap=True)
            self._printed, self._last_label = now, label

    def caching(self, done: int, total: int) -> None:
        self.advance("Caching images", done, total)

    def _time_left(self, now: float, done: float, total: int) -> str:
        began, done_then = self._began
        if not done_then < done < total:
            return ""
        return (
            f"{timedelta(seconds=round((now - began) * (total - done) / (done - done_then)))} left"
        )
