"""How a command's failures reach the user, and with which exit status."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import click

import nnrun

# What a shell reports for a program that SIGINT or SIGPIPE ended.
INTERRUPTED, PIPE_CLOSED = 130, 141

DEBUG = click.Option(
    ["--debug"],
    is_flag=True,
    expose_value=False,
    callback=lambda ctx, _, given: given and ctx.meta.update({"nnrun.debug": True}),
    help="Show the traceback of a failure.",
)


def is_debugging() -> bool:
    return "nnrun.debug" in click.get_current_context().meta


@contextmanager
def reporting(ctx: click.Context) -> Iterator[None]:
    from nnrun.cli.shared.notes import showing_notes  # help does not wait for `logging`

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # for a name that the terminal's encoding lacks
    try:
        with showing_notes():
            yield
        sys.stdout.flush()  # here, since a failure at exit could no longer be handled
    except (click.ClickException, click.exceptions.Exit):
        raise
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit
        ctx.exit(PIPE_CLOSED)
    except (KeyboardInterrupt, Exception) as error:
        if is_debugging():
            raise
        if isinstance(error, KeyboardInterrupt | click.Abort):
            ctx.exit(INTERRUPTED)
        raise click.ClickException(_message(error)) from error


def _message(error: Exception) -> str:
    if isinstance(error, nnrun.Error):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, MemoryError):
        return "There is not enough memory. Try a smaller --shape or --batch."
    return f"{type(error).__name__}: {error}\nThis is a fault in nnrun. Please report it, with what --debug prints."
