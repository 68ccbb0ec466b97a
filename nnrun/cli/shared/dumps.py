"""The tables of `nnrun dump`."""

from collections.abc import Iterator

from nnrun.api.analysis.summary import Summary, Totals
from nnrun.cli.shared.printing import note
from nnrun.cli.shared.tables import Row, print_facts, print_table
from nnrun.exporters.wording import amount, covered, details, plural, shapes
from nnrun.graph import PlanSummary, Type
from nnrun.graph.errors import Error
from nnrun.transforms.layers import LayerSummary


def print_ends(inputs: dict[str, Type], outputs: dict[str, Type]) -> None:
    for title, types in (("Input", inputs), ("Output", outputs)):
        print_table(Row([title, "Type"]), [Row([name, str(type)]) for name, type in types.items()], left=2)


def print_layers(summary: Summary, everything: bool) -> None:
    print_ends(summary.inputs, summary.outputs)
    header = Row(["Layer", "Type", "Output", "Params", "MACs", "Memory"], "Weights and attributes")
    print_table(header, list(_layer_rows(summary.layers, everything)), left=3)
    by_type = [_totals_row(type, totals) for type, totals in summary.by_type.items()]
    print_table(Row(["Type", "Layers", "Params", "MACs", "Weights", "Outputs"]), by_type)

    totals, folded = summary.totals, sum(layer.folded for layer in summary.layers)
    macs, outputs, partial = totals.multiply_adds, totals.output_bytes, bool(totals.uncounted)
    print_facts(
        {
            "Layers": f"{totals.layers:,}{_unlisted(folded)}",
            "Parameters": f"{totals.parameters:,}, stored in {amount(totals.weight_bytes, 'B')}",
            "Multiply-accumulates (MACs)": _total(macs, f"{macs:,} ({amount(macs)})", partial),
            "Memory of all outputs": _total(outputs, amount(outputs, "B"), partial),
            "Arena at its peak": _arena(summary.plan),
        }
    )
    if partial:
        note(f"The totals leave out what is marked ?, in {plural(totals.uncounted, 'layer')}.")
    if summary.no_plan:
        note(f"There is no plan, so the arena is unknown. {summary.no_plan}")


def print_plan(summary: Summary, everything: bool) -> None:
    if summary.plan is None:
        raise Error(summary.no_plan)
    print_ends(summary.inputs, summary.outputs)
    steps, gone = summary.plan.steps, summary.optimised_out
    rows = [Row([s.name, s.routine, s.layout, s.device, shapes(s.outputs.values())], covered(s)) for s in steps]
    print_table(Row(["Step", "Routine", "Layout", "Device", "Output"], "Layers"), rows, left=5)

    folded = {layer.name for layer in summary.layers if layer.folded}
    for title, layers in (("Optimised out", gone), ("Planned during the run", summary.plan.deferred)):
        if rows := [Row(layer) for layer in layers if everything or layer.name not in folded]:
            print_table(Row([title, "Type"]), rows, left=2)
    constant = sum(layer.name in folded for layer in gone)
    print_facts(
        {
            "Steps": f"{len(steps):,}, of which {sum(len(step.layers) > 1 for step in steps):,} fused",
            "Layers optimised out": f"{len(gone) - constant:,}{_unlisted(constant)}",
            "Arena at its peak": _arena(summary.plan),
        }
    )


def _layer_rows(layers: list[LayerSummary], everything: bool, indent: str = "") -> Iterator[Row]:
    for layer in layers:
        if layer.folded and not everything:
            continue
        outputs = list(layer.outputs.values())
        figures = _figure(layer.parameters), _figure(layer.cost.multiply_adds if layer.cost else None)
        cells = [indent + layer.name, layer.type, shapes(outputs[:1]), *figures, _figure(layer.output_bytes, "B")]
        more = [f"also gives {shapes(outputs[1:])}"] if outputs[1:] else []
        yield Row(cells, "  ".join(details(layer) + more), "dim" if layer.folded else "")
        for name, body in layer.bodies.items():
            yield Row([f"{indent}+ {name}", *[""] * 5], style="dim")
            yield from _layer_rows(body, everything, indent + "| ")


def _totals_row(type: str, totals: Totals) -> Row:
    counts = map(_figure, (totals.parameters, totals.multiply_adds))
    sizes = (_figure(size, "B") for size in (totals.weight_bytes, totals.output_bytes))
    return Row([type, f"{totals.layers:,}", *counts, *sizes])


def _figure(number: int | None, unit: str = "") -> str:
    return "" if number == 0 else amount(number, unit)


def _unlisted(folded: int) -> str:
    return f", and {folded:,} more for constants (see --all)" if folded else ""


def _total(number: int, text: str, partial: bool) -> str:
    return text if not partial else f"at least {text}" if number else "unknown"


def _arena(plan: PlanSummary | None) -> str:
    return _total(plan.arena_bytes, amount(plan.arena_bytes, "B"), bool(plan.deferred)) if plan else "unknown"
