"""If, Loop and Scan as steps of a plan, where no shape depends on the way that a run goes.

Each gives the name of its routine, or None to leave the node to its reference, which runs the bodies as programs.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from nnrun.engine.plan.steps import Branch, Carried, Plan, Repeat, Subgraph
from nnrun.engine.plan.views import BOOL, INT64, View
from nnrun.engine.planning.builder import PlanBuilder
from nnrun.engine.planning.folding import inlined
from nnrun.graph import Graph, Ints, Node, TensorType, Type, Value, Weights, type_of
from nnrun.ops.control.flow import TRUE

#: Plans a subgraph with these inputs and outputs, if it can.
BodyPlanner: TypeAlias = Callable[[Subgraph, list[Value], list[Value]], Plan | None]
ALWAYS = Value("true", type_of(TRUE), Weights.of(TRUE))


def branch(builder: PlanBuilder, node: Node, plan_body: BodyPlanner) -> str | None:
    condition, *captures = node.operands
    if not builder.fits_buffer(*node.inputs, *node.outputs) or builder.type(condition).size != 1:
        return None
    plans = []
    for name in "then_branch", "else_branch":
        plans.append(_planned(builder, plan_body, node.bodies[name], captures, [], captures))
        if not _gives(plans[-1], [builder.type(y) for y in node.outputs]):
            return None
    then, otherwise = filter(None, plans)
    operands = [*(_dense(builder, x) for x in then.inputs), *(_result(builder, y) for y in node.outputs)]
    builder.add(Branch(node, builder.view(condition), then, otherwise, operands))
    return "branch"


def loop(builder: PlanBuilder, node: Node, plan_body: BodyPlanner) -> str | None:
    count, condition, *_ = [*node.inputs, None, None]
    values, end = node.inputs[2:], len(node.inputs[2:]) - node.attributes["captures"]
    if None in values or not builder.fits_buffer(*node.inputs, *node.outputs):
        return None
    if any(x and builder.type(x).size != 1 for x in (count, condition)) or (count and builder.dtype(count) != INT64):
        return None
    initial, captures = list(filter(None, values[:end])), list(filter(None, values[end:]))
    own = [Value(type=TensorType(INT64, ())), *(_fresh(builder.type(x)) for x in initial)]
    body = _planned(builder, plan_body, node.bodies["body"], [own[0], ALWAYS, *own[1:], *captures], own, captures)
    rows = [_row(builder.type(y), 0) for y in node.outputs[len(initial) :]]
    if not body or not _is_loop_body(body, own[1:], rows) or len(node.outputs) < len(initial):
        return None
    carried = [_carried(builder, x, y) for x, y in zip(initial, node.outputs)]
    captured = [_dense(builder, x) for x in body.inputs[len(own) :]]
    collected = [_result(builder, y) for y in node.outputs[len(initial) :]]
    trips, proceed = (builder.view(x) if x else None for x in (count, condition))
    builder.add(Repeat(node, body, trips, proceed, carried, [], captured, collected))
    return "loop"


def scan(builder: PlanBuilder, node: Node, plan_body: BodyPlanner) -> str | None:
    options, end = node.attributes, len(node.inputs) - node.attributes["captures"]
    states = end - options["num_scan_inputs"]
    if not builder.fits_buffer(*node.inputs, *node.outputs) or not 0 <= states < end or len(node.outputs) < states:
        return None
    initial, sources, captures = node.operands[:states], node.operands[states:end], node.operands[end:]
    inputs = _walks(builder, sources, options["scan_input_axes"], options["scan_input_directions"])
    outputs = _walks(builder, node.outputs[states:], options["scan_output_axes"], options["scan_output_directions"])
    own = [_fresh(builder.type(x)) for x in initial] + [_fresh(_row(builder.type(x), axis)) for x, axis, _ in inputs]
    # As the body of a Loop, which takes a counter and says whether to go on.
    graph, counter = node.bodies["body"], Value(type=TensorType(INT64, ()))
    body = _planned(builder, plan_body, graph, [*own, *captures], [counter, *own], captures, first=[ALWAYS])
    if not body or not _is_loop_body(body, own[:states], [_row(builder.type(y), axis) for y, axis, _ in outputs]):
        return None
    carried = [_carried(builder, x, y) for x, y in zip(initial, node.outputs)]
    scanned, collected = [], []
    for x, axis, backward in inputs:
        scanned.append(
            _rows(builder.contiguous(builder.view(x).transposed(_starting_with(builder, x, axis))), backward)
        )
    for y, axis, backward in outputs:
        order = _starting_with(builder, y, axis)
        collected.append(_rows(_result(builder, y, order).transposed(order), backward))
    captured = [_dense(builder, x) for x in body.inputs[1 + len(own) :]]
    builder.add(Repeat(node, body, scanned[0].shape[0], None, carried, scanned, captured, collected))
    return "scan"


CONTROL_FLOW = {"If": branch, "Loop": loop, "Scan": scan}


def _planned(
    builder: PlanBuilder,
    plan_body: BodyPlanner,
    body: Graph,
    arguments: list[Value],
    own: list[Value],
    captures: list[Value],
    first: Sequence[Value] = (),
) -> Plan | None:
    """The body on these `arguments`. Its plan takes its `own` inputs, and then the captures that are not constant."""
    if len(arguments) != len(body.inputs):
        return None
    nodes, results = inlined(body, arguments)
    types: dict[Value, Type] = {x: x.type for x in own} | {x: builder.types[x] for x in captures if not x.weights}
    constants = {x: builder.constants[x] for x in captures if x in builder.constants}
    inputs = [*own, *(x for x in dict.fromkeys(captures) if not builder.is_constant(x))]
    return plan_body(Subgraph(nodes, types, constants), inputs, [*first, *results])


def _gives(plan: Plan | None, types: Sequence[Type], first: int = 0) -> bool:
    return plan is not None and [TensorType(y.dtype, y.shape) for _, y in plan.outputs[first:]] == list(types)


def _is_loop_body(body: Plan, carried: list[Value], rows: list[TensorType]) -> bool:
    is_flag = [(y.dtype, y.size) for _, y in body.outputs[:1]] == [(BOOL, 1)]
    return is_flag and _gives(body, [*(x.type for x in carried), *rows], first=1)


def _fresh(type: TensorType) -> Value:
    """Of this type, whatever its elements are at first."""
    return Value(type=TensorType(type.dtype, type.dims))


def _row(type: TensorType, axis: int) -> TensorType:
    return TensorType(type.dtype, type.shape[:axis] + type.shape[axis + 1 :])


def _walks(
    builder: PlanBuilder, values: list[Value], axes: Ints | None, directions: Ints | None
) -> list[tuple[Value, int, int]]:
    """Each tensor with the axis that a Scan goes along, and whether it goes backwards."""
    zeros = [0] * len(values)
    walks = zip(values, axes or zeros, directions or zeros)
    return [(x, axis % len(builder.shape(x)), backward) for x, axis, backward in walks]


def _starting_with(builder: PlanBuilder, x: Value, axis: int) -> Ints:
    return axis, *(other for other in range(len(builder.shape(x))) if other != axis)


def _rows(view: View, backward: int) -> View:
    return view.sliced(0, view.shape[0] - 1, view.shape[0], -1) if backward else view


def _dense(builder: PlanBuilder, x: Value) -> View:
    return builder.contiguous(builder.view(x))


def _result(builder: PlanBuilder, y: Value, order: Ints | None = None) -> View:
    builder.views[y] = builder.temporary(builder.shape(y), order, builder.dtype(y))
    return builder.views[y]


def _carried(builder: PlanBuilder, x: Value, y: Value) -> Carried:
    return Carried(_dense(builder, x), _result(builder, y), builder.temporary(builder.shape(y), None, builder.dtype(y)))
