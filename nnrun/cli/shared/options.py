"""Groups of options, and the kinds of value that they take."""

import functools
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import click

import nnrun

Command: TypeAlias = Callable[..., Any]
Decorator: TypeAlias = Callable[[Command], Command]

# Whether a file can be read is for the library to say: that is a failure (exit status 1), not wrong usage (2).
FILE = click.Path(path_type=Path, readable=False)
#: It stays a string, since a Path would take ./- for - and fold the slashes of hf:// into one.
FILE_OR_DASH = click.Path(readable=False, allow_dash=True)


def group(name: str, build: Callable[..., Any], *options: click.Option) -> Decorator:
    """A decorator that adds `options` to a command, which receives them as one argument: `name=build(**values)`."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def bundled(**values: Any) -> Any:
            bundle = build(**{option.name: values.pop(option.name) for option in options if option.name})
            return command(**values, **{name: bundle})

        bundled.__click_params__ = [*getattr(command, "__click_params__", []), *options[::-1]]  # type: ignore[attr-defined]
        return bundled

    return decorate


def given(**values: Any) -> dict[str, Any]:
    """Without the options that were left out, so that the library's defaults apply."""
    return {name: value for name, value in values.items() if value is not None}


@contextmanager
def as_wrong_usage(advice: str = "") -> Iterator[None]:
    """For a check that the library makes on options alone."""
    try:
        yield
    except nnrun.Error as error:
        raise click.UsageError(f"{error}{advice}") from error


def numbers(text: str) -> tuple[float, ...]:
    try:
        return tuple(map(float, text.strip("[]()").split(",")))
    except ValueError:
        raise ValueError(f"{text!r} is not one number or a list such as 123.7,116.3,103.5.") from None


def cores(text: str) -> tuple[int, ...]:
    parts = [re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part) for part in text.split(",")]
    spans = [range(int(part[1]), int(part[2] or part[1]) + 1) if part else range(0) for part in parts]
    if not all(spans):
        raise ValueError(f"{text!r} is not a list of cores such as 0,2,4-7.")
    return tuple(core for span in spans for core in span)


def named_shape(text: str) -> tuple[str, tuple[int, ...]]:
    name, _, sizes = text.rpartition("=")
    sizes = sizes.strip("[]()").replace(" ", "")
    if not re.fullmatch(r"(\d+([,x]\d+)*)?", sizes):
        raise ValueError(f"{text!r} is not a shape such as 1x3x224x224 or NAME=1,3,224,224.")
    return name, tuple(map(int, re.findall(r"\d+", sizes)))


def _set_limits(ctx: click.Context, _: click.Parameter, settings: tuple[str, ...]) -> None:
    for setting in settings:
        name, _sign, number = setting.partition("=")
        try:
            before = nnrun.set_limits(**{name.replace("-", "_"): float(number)})
        except ValueError:
            raise click.BadParameter(f"{setting!r} is not a limit such as tensor_bytes=32e9.") from None
        except nnrun.Error as error:
            raise click.BadParameter(str(error)) from None
        ctx.call_on_close(functools.partial(nnrun.set_limits, **before))


LIMIT = click.Option(
    ["--limit"],
    multiple=True,
    metavar="NAME=N",
    expose_value=False,
    callback=_set_limits,
    help="Change a limit on what a file may ask for, such as tensor_bytes=32e9 or iterations=inf. Repeatable.",
)
