"""Results go to standard output, and everything else to standard error."""

import math
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from rich.console import Console

#: Wide enough that no table is cut when it goes to a pipe or a file.
UNLIMITED_WIDTH = 10_000


def note(message: str) -> None:
    # Not through click.echo: a progress bar replaces sys.stderr, to keep notes above itself.
    print(message, file=sys.stderr, flush=True)


def console(*, stderr: bool = False) -> "Console":
    """Where tables go. Markup is off, so that a name like `[bold]` stays text. Rich itself honours NO_COLOR."""
    from rich.console import Console

    class PipeConsole(Console):
        def on_broken_pipe(self) -> None:
            raise BrokenPipeError

    has_width = (sys.stderr if stderr else sys.stdout).isatty() or "COLUMNS" in os.environ
    width = None if has_width else UNLIMITED_WIDTH
    return PipeConsole(stderr=stderr, width=width, markup=False, highlight=False, emoji=False)


@contextmanager
def progress(count: Callable[[], int | None]) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each input. The bar shows on a terminal only, and only then is `count` called."""
    if not sys.stderr.isatty() or (total := count()) in (0, 1):
        yield lambda: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn() if total else TimeElapsedColumn()
    bar = Progress(*columns, console=console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty())
    task = bar.add_task("", total=total)

    def advance() -> None:
        bar.advance(task)
        bar.start()  # only now, since a first compile has a bar of its own

    try:
        yield advance
    finally:
        bar.stop()


def echo_json(data: Any, indent: int | None = None) -> None:
    click.echo(json_text(data, indent))


def json_text(data: Any, indent: int | None = None) -> str:
    """Strict JSON, in which NaN and the infinities can only be null."""
    import json

    try:
        return json.dumps(data, indent=indent, allow_nan=False)
    except ValueError:
        return json.dumps(_finite(data), indent=indent)


def _finite(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _finite(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(item) for item in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
