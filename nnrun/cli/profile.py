"""`nnrun profile`: the time of each step."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nnrun
from nnrun.cli.shared import (
    Opener,
    Sizes,
    echo_json,
    inputs_argument,
    model_argument,
    picture_options,
    session_options,
    size_options,
)
from nnrun.cli.shared.options import FILE, given
from nnrun.cli.shared.tables import Row, print_facts, print_table

if TYPE_CHECKING:
    from nnrun.api.analysis.profiling import Profile, StepProfile, TypeProfile


@click.command()
@model_argument
@inputs_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, in place of the tables.")
@click.option("-o", "--output", "outputs", type=FILE, multiple=True, metavar="FILE", help="Save .html, .csv or .json.")
@click.option("--trace", type=FILE, metavar="FILE", help="Save one run for Perfetto or chrome://tracing.")
@click.option("--slowest", type=click.IntRange(1), metavar="N", help="List only the N slowest steps.")
@click.option("--iterations", type=click.IntRange(1), metavar="N", help="Runs to measure. Default: 20.")
@click.option("--warmup", type=click.IntRange(0), metavar="N", help="Runs to skip after the first. Default: 3.")
@size_options
@session_options
@picture_options
def profile(
    model: str,
    opener: Opener,
    inputs: tuple[str, ...],
    as_json: bool,
    outputs: tuple[Path, ...],
    trace: Path | None,
    slowest: int | None,
    iterations: int | None,
    warmup: int | None,
    sizes: Sizes,
    settings: dict[str, Any],
    recipe: "nnrun.Recipe",
) -> None:
    """Time each layer of a model.

    \b
    Example:
      nnrun profile samples/digits.xml -o report.html
    """
    from nnrun.api.analysis.profiling import report_format

    formats = {path: report_format(path) for path in outputs} | ({trace: "trace"} if trace else {})
    loaded = sizes.apply(opener.load(model))
    with nnrun.Session(loaded, **settings) as session:
        feed = nnrun.read_inputs(loaded, inputs, recipe=recipe)
        result = nnrun.profile(session, feed, **given(iterations=iterations, warmup=warmup))
    result = replace(result, model=Path(model).name)  # exporters tend to give every graph the same name
    for path, format in formats.items():
        result.save(path, format)
    if as_json:
        echo_json(result.as_dict(), indent=2)
    else:
        _print(result, slowest)


def _print(result: "Profile", slowest: int | None) -> None:
    from nnrun.exporters.wording import amount, covered, figures, plural, running_on

    def times(row: "StepProfile | TypeProfile") -> list[str]:
        return [f"{row.median_ms:.4f}", f"{row.share:.1%}", f"{row.gflops:.1f}" if row.gflops else ""]

    steps = sorted(result.steps, key=lambda row: -row.median_ms)[:slowest] if slowest else result.steps
    rows = [Row([r.step.name, r.step.routine, *times(r), amount(r.step.bytes, "B")], covered(r.step)) for r in steps]
    print_table(Row(["Step", "Routine", "ms", "Share", "GFLOP/s", "Bytes"], "Layers"), rows, left=2)
    rows = [Row([op, f"{totals.steps:,}", *times(totals)]) for op, totals in result.by_type.items()]
    print_table(Row(["Type", "Steps", "ms", "Share", "GFLOP/s"]), rows)
    rest = result.unaccounted_ms
    print_facts(
        {
            "One run": f"{figures(result.run_ms)} ms, the median of {plural(result.iterations, 'run')}",
            "In the steps": f"{figures(result.run_ms - rest)} ms",
            "Not accounted for": f"{figures(rest)} ms ({rest / result.run_ms:.1%})",
            "Settings": running_on(result.settings),
        }
    )
