"""`nnrun compare`: the first layer that differs."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import nnrun
from nnrun.cli.shared import (
    MODEL,
    Opener,
    Sizes,
    echo_json,
    inputs_argument,
    note,
    opening_options,
    picture_options,
    session_options,
    size_options,
)
from nnrun.cli.shared.options import FILE, given, group
from nnrun.cli.shared.tables import Row, print_facts, print_lines, print_table

if TYPE_CHECKING:
    from nnrun.api.comparison import Comparison

#: The settings that change results, which each side has for itself.
PER_SIDE = ("device", "precision", "reference", "fusion")

first_side_options = group(
    "first",
    lambda **values: {name.removeprefix("a_"): value for name, value in given(**values).items()},
    click.Option(["--a-device"], type=click.Choice(["cpu", "cuda"]), help="As --device, for A."),
    click.Option(["--a-precision"], type=click.Choice(["f32", "bf16", "f16"]), help="As --precision, for A."),
    click.Option(["--a-reference"], is_flag=True, default=None, help="As --reference, for A."),
    click.Option(["--a-fusion/--a-no-fusion"], default=None, help="As --no-fusion, for A."),
)


@click.command()
@click.argument("a", type=MODEL)
@click.argument("b", type=MODEL, required=False)
@inputs_argument
@click.option("--rtol", type=click.FloatRange(0), metavar="X", help="Of a tensor's largest value. Default: 0.001.")
@click.option("--atol", type=click.FloatRange(0), metavar="X", help="Allowed on top of that. Default: 0.")
@click.option("--all", "everything", is_flag=True, help="List every tensor, not only those near the first difference.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@opening_options
@size_options
@session_options
@click.option("--a-weights", type=FILE, metavar="FILE", help="As --weights, for A.")
@first_side_options
@picture_options
def compare(
    a: str,
    b: str | None,
    inputs: tuple[str, ...],
    rtol: float | None,
    atol: float | None,
    everything: bool,
    as_json: bool,
    opener: Opener,
    sizes: Sizes,
    settings: dict[str, Any],
    a_weights: Path | None,
    first: dict[str, Any],
    recipe: "nnrun.Recipe",
) -> None:
    """Name the first layer at which two models differ.

    B is a model, by default A again, or saved tensors: a .npz, a .npy or a folder from `infer --dump-dir`. The options
    --device, --precision, --reference, --no-fusion and --weights apply to B, or to A if B is saved tensors. The exit
    status is 1 if a layer differs.

    \b
    Example:
      nnrun compare samples/digits.onnx samples/digits.xml samples/seven.png
      nnrun compare samples/digits.onnx --reference
    """
    from nnrun.api.inputs import read_inputs
    from nnrun.exporters.wording import running_on

    b = b or a
    if _is_saved(a):
        a, b = b, a
    if _is_saved(a):
        raise click.UsageError("At least one of A and B must be a model.")
    if _is_saved(b):
        model = sizes.apply(replace(opener, weights=a_weights or opener.weights).load(a))
        ours = nnrun.Session(model, **settings | first)
        theirs: Any = b
    else:
        other = sizes.apply(opener.load(b))
        same = (a, a_weights) == (b, opener.weights)
        model = other if same else sizes.apply(replace(opener, weights=a_weights).load(a))
        ours = nnrun.Session(model, **{k: v for k, v in settings.items() if k not in PER_SIDE} | first)
        theirs = nnrun.Session(other, **settings)
        if same and ours.settings == theirs.settings:
            note("Both sides are one model under the same settings. Add, say, --reference to run B in another way.")
    feed = read_inputs(model, inputs, recipe=recipe) if inputs or not _is_saved(b) else None
    result = nnrun.compare(ours, theirs, feed, **given(rtol=rtol, atol=atol))

    for side, names in zip("AB", result.unpaired):
        if names:
            note(f"In {side}, these have no counterpart and were not compared: {', '.join(map(repr, names))}.")
    if as_json:
        echo_json(asdict(result), indent=2)
    else:
        how = "saved tensors" if _is_saved(b) else running_on(theirs.settings)
        print_facts({"A": f"{a} ({running_on(ours.settings)})", "B": f"{b} ({how})"})
        _print(result, everything)
    if result.first_difference is not None:
        raise click.exceptions.Exit(1)


def _is_saved(side: str) -> bool:
    return Path(side).suffix.lower() in (".npz", ".npy") or Path(side).is_dir()


def _print(result: "Comparison", everything: bool) -> None:
    from nnrun.exporters.wording import plural

    tensors, total = result.tensors, plural(len(result.tensors), "tensor")
    at = next((index for index, tensor in enumerate(tensors) if tensor.differs), None)
    worst = max(range(len(tensors)), key=lambda index: tensors[index].error)
    centre = worst if at is None else at
    outputs = {index for index, tensor in enumerate(tensors) if tensor.paired_by == "output"}
    shown = {
        index for index in range(len(tensors)) if everything or len(tensors) <= 20 or abs(index - centre) <= 3
    } | outputs

    rows = []
    for index, tensor in enumerate(tensors):
        if index in shown:
            own = "?" if tensor.own_error is None else f"{tensor.own_error:.1e}"
            cells = [*tensor.layer, tensor.paired_by, f"{tensor.error:.1e}", own, "differs" * tensor.differs]
            rows.append(Row(cells, style="bold red" if index == at else "red" * tensor.differs))
        elif index == 0 or index - 1 in shown:
            rows.append(Row(["...", *[""] * 5], style="dim"))
    print_lines("")
    print_table(Row(["Layer", "Type", "Paired by", "Error", "Own error", ""]), rows, left=3)

    bound = f"{result.rtol:g} of the largest value" + f" plus {result.atol:g}" * bool(result.atol)
    if at is None:
        print_lines(f"No difference in {total}. The largest error is {tensors[worst].error:.1e}.")
        return
    print_lines(
        f"{sum(tensor.differs for tensor in tensors):,} of {total} differ by more than {bound}.",
        f"First difference: {result.first_difference} ({tensors[at].layer.type})",
        *(f"  In {side}: {type} {name}" for side, layers in zip("AB", tensors[at].layers) for name, type in layers[:8]),
        *(f"  {cause}" for cause in result.causes),
    )
