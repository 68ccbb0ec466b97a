"""Results go to standard output, and everything else to standard error."""

import json
import math
import os
import sys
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


def echo_json(data: Any, indent: int | None = None) -> None:
    """Print strict JSON, in which NaN and the infinities can only be null."""
    try:
        text = json.dumps(data, indent=indent, allow_nan=False)
    except ValueError:
        text = json.dumps(_finite(data), indent=indent)
    click.echo(text)


def _finite(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _finite(item) for key, item in data.items()}
    if isinstance(data, list | tuple):
        return [_finite(item) for item in data]
    return None if isinstance(data, float) and not math.isfinite(data) else data
