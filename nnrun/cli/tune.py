"""`nnrun tune`: choose the quickest routines for this machine."""

from pathlib import Path
from typing import Any

import click

import nnrun
from nnrun.cli.shared import Opener, Sizes, inputs_argument, model_argument, picture_options, size_options
from nnrun.cli.shared.options import FILE, given
from nnrun.cli.shared.printing import json_text
from nnrun.cli.shared.running import engine_options


@click.command()
@model_argument
@inputs_argument
@click.option("-o", "--output", type=FILE, required=True, metavar="FILE", help="A .nnr, or the recipe alone as .json.")
@click.option("--rounds", type=click.IntRange(5), metavar="N", help="Times that each candidate runs. Default: 15.")
@click.option("--embed-kernels", is_flag=True, help="Store the compiled kernels too, for --trust-kernels.")
@size_options
@engine_options
@picture_options
def tune(
    model: str,
    opener: Opener,
    inputs: tuple[str, ...],
    output: Path,
    rounds: int | None,
    embed_kernels: bool,
    sizes: Sizes,
    settings: dict[str, Any],
    recipe: "nnrun.Recipe",
) -> None:
    """Time the candidate routines here, and store the choices.

    They hold for this kind of CPU, this number of threads and these shapes. A .nnr keeps the model's own sizes and its
    password. A .json is for --tuning.

    \b
    Example:
      nnrun tune samples/digits.onnx -o tuned.nnr
    """
    from nnrun.exporters.files import write_file

    suffix = output.suffix.lower()
    if suffix not in (".nnr", ".json"):
        raise click.UsageError("End the name after -o in .nnr for the tuned model, or in .json for the recipe alone.")
    if suffix == ".json" and output.exists() and Path(model).exists() and output.samefile(model):
        raise click.UsageError(f"The recipe would replace the model {model}. Choose another name.")
    loaded = opener.load(model)
    sized = sizes.apply(loaded)
    feed = nnrun.read_inputs(sized, inputs, recipe=recipe)
    tuning = nnrun.tune(sized, feed, embed_kernels=embed_kernels, **given(rounds=rounds), **settings).tuning
    if suffix == ".json":
        write_file(output, [f"{json_text(tuning, indent=2)}\n".encode()])
    else:
        loaded.with_metadata(tuning=tuning).save(output, password=opener.password() if loaded.is_protected else None)
