"""The tables of `nnrun dump`."""

from nnrun.api.summary import Summary, Totals
from nnrun.cli.shared.printing import note
from nnrun.cli.shared.tables import Row, print_facts, print_table
from nnrun.exporters.wording import amount, covered, details, plural, shapes
from nnrun.graph import Type
from nnrun.graph.errors import Error
from nnrun.transforms.layers import LayerSummary, walk


def print_ends(inputs: dict[str, Type], outputs: dict[str, Type]) -> None:
    for title, types in (("Input", inputs), ("Output", outputs)):
        print_table(Row([title, "Type"]), [Row([name, str(type)]) for name, type in types.items()], left=2)


def print_layers(summary: Summary, everything: bool) -> None:
    print_ends(summary.inputs, summary.outputs)
    layers = list(walk(summary.layers))
    rows = [_layer_row(depth, layer) for depth, layer in layers if everything or not layer.folded]
    print_table(Row(["Layer", "Type", "Output", "Params", "MACs", "Memory"], "Weights and attributes"), rows, left=3)
    by_type = [_totals_row(type, totals) for type, totals in summary.by_type.items()]
    print_table(Row(["Type", "Layers", "Params", "MACs", "Weights", "Outputs"]), by_type)

    totals, folded = summary.totals, sum(layer.folded for _, layer in layers)
    at_least = "at least " if totals.uncounted else ""
    print_facts(
        {
            "Layers": f"{totals.layers:,}" + f", and {folded:,} that prepare constants (--all)" * bool(folded),
            "Parameters": f"{totals.parameters:,}, stored in {amount(totals.weight_bytes, 'B')}",
            "Multiply-accumulates (MACs)": f"{at_least}{totals.multiply_adds:,} ({amount(totals.multiply_adds)})",
            "Memory of all outputs": at_least + amount(totals.output_bytes, "B"),
            "Arena at its peak": _arena(summary),
        }
    )
    if totals.uncounted:
        note(f"The totals leave out {plural(totals.uncounted, 'layer')} marked ?, whose sizes or work are unknown.")
    if summary.no_plan:
        note(f"There is no plan, so the arena is unknown. {summary.no_plan}")


def print_plan(summary: Summary, everything: bool) -> None:
    if summary.plan is None:
        raise Error(summary.no_plan)
    print_ends(summary.inputs, summary.outputs)
    steps = summary.plan.steps
    rows = [Row([s.name, s.routine, s.layout, s.device, shapes(s.outputs.values())], covered(s)) for s in steps]
    print_table(Row(["Step", "Routine", "Layout", "Device", "Output"], "Layers"), rows, left=5)

    folded = {layer.name for layer in summary.layers if layer.folded and not everything}
    for title, layers in (("Optimised out", summary.optimised_out), ("Planned during the run", summary.plan.deferred)):
        if rows := [Row(layer) for layer in layers if layer.name not in folded]:
            print_table(Row([title, "Type"]), rows, left=2)
    gone = summary.optimised_out
    unlisted = sum(layer.name in folded for layer in gone)
    print_facts(
        {
            "Steps": f"{len(steps):,}, {sum(len(step.layers) > 1 for step in steps):,} of them fused",
            "Layers optimised out": f"{len(gone):,}"
            + f", {unlisted:,} of which prepare constants (--all)" * bool(unlisted),
            "Arena at its peak": _arena(summary),
        }
    )


def _layer_row(depth: int, layer: LayerSummary) -> Row:
    cells = [
        "| " * depth + layer.name,
        layer.type,
        shapes(list(layer.outputs.values())[:1]),
        _unless_zero(layer.parameters),
        _unless_zero(layer.cost and layer.cost.multiply_adds),
        _unless_zero(layer.output_bytes, "B"),
    ]
    more = [f"output={shapes([type])}" for type in list(layer.outputs.values())[1:]]
    return Row(cells, "  ".join([*details(layer), *more]), "dim" if layer.folded else "")


def _totals_row(type: str, totals: Totals) -> Row:
    sums = [(totals.parameters, ""), (totals.multiply_adds, ""), (totals.weight_bytes, "B"), (totals.output_bytes, "B")]
    return Row([type, f"{totals.layers:,}", *(_unless_zero(number, unit) for number, unit in sums)])


def _arena(summary: Summary) -> str:
    if summary.plan is None:
        return "unknown"
    return "at least " * bool(summary.plan.deferred) + amount(summary.plan.arena_bytes, "B")


def _unless_zero(number: int | None, unit: str = "") -> str:
    return "" if number == 0 else amount(number, unit)
