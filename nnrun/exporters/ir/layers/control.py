"""If, Loop and Scan. Their bodies are lowered before they are.

Port maps name a body's layers by id. The writer numbers its Parameters from 0, and its Results next.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.exporters.ir.table import Translator, require, translates
from nnrun.graph import Graph, Ints, TensorType, Value
from nnrun.ops import Emitter
from nnrun.transforms.decompose.pieces import extent, flipped

Entry = tuple[str, dict[str, Any]]
COUNTER, FLAG = TensorType(np.dtype(np.int64), ()), TensorType(np.dtype(bool), ())


def _entry(tag: str, port: int, layer: int, **more: Any) -> Entry:
    return tag, {"external_port_id": port, "internal_layer_id": layer, **more}


def _inlined(g: Emitter, body: Graph, inputs: Sequence[Value]) -> list[Value]:
    copies = g.inline(body, inputs)
    return [copies[value] for value in body.outputs.values()]


def _finished(g: Emitter, outputs: Sequence[Value]) -> Graph:
    return g.finish({f"output_{index}": value for index, value in enumerate(outputs)})


@translates("If")
def if_(g: Translator, condition: Value, *captures: Value, then_branch: Graph, else_branch: Graph) -> Any:
    count = len(captures)
    ports = [_entry("input", 1 + index, index) for index in range(count)]
    ports += [_entry("output", index, count + index) for index in range(len(then_branch.outputs))]
    bodies: dict[str, Any] = {"then_body": then_branch, "else_body": else_branch}
    return g.layer("If-8", g.scalar(condition), *captures, then_port_map=ports, else_port_map=ports, **bodies)


@translates("Loop")
def loop(g: Translator, trips: Any = None, condition: Any = None, *values: Value, body: Graph, captures: int) -> Any:
    inner, carried = Emitter(), len(values) - captures
    counter, *others = (inner.input(x.name, x.type) for x in (body.inputs[0], *body.inputs[2:]))
    results = _inlined(inner, body, [counter, inner.constant(True), *others])
    # IR joins the iterations along an axis that is already there.
    results[1 + carried :] = [inner.Unsqueeze(y, [0]) for y in results[1 + carried :]]

    first_result, first_port = 1 + len(values), 2 + len(values)
    joined = {"axis": 0, "start": 0, "end": -1, "stride": 1, "part_size": 1}
    ports = [_entry("input", 2 + index, 1 + index) for index in range(len(values))]
    ports += [_entry("input", -1, 0, purpose="current_iteration")]
    ports += [
        _entry("output", first_port + index, first_result + 1 + index, **(joined if index >= carried else {}))
        for index in range(len(results) - 1)
    ]
    ports += [_entry("output", -1, first_result, purpose="execution_condition")]
    back = [("edge", {"from-layer": first_result + index, "to-layer": index}) for index in range(1, 1 + carried)]
    limits = (-1 if trips is None else g.Max(g.scalar(trips), 0)), (True if condition is None else g.scalar(condition))
    return g.layer("Loop-5", *limits, *values, port_map=ports, back_edges=back, body=_finished(inner, results))


@translates("Scan")
def scan(
    g: Translator,
    *values: Value,
    body: Graph,
    captures: int,
    num_scan_inputs: int,
    scan_input_axes: Ints | None,
    scan_input_directions: Ints | None,
    scan_output_axes: Ints | None,
    scan_output_directions: Ints | None,
) -> list[Value]:
    """A Loop that captures the scanned inputs whole."""
    states = len(values) - captures - num_scan_inputs
    require(num_scan_inputs > 0, "it scans nothing")
    axes = scan_input_axes or (0,) * num_scan_inputs
    outer, inner = list(values), Emitter()
    counter, going = inner.input("iteration", COUNTER), inner.input("condition", FLAG)
    inputs = [inner.input(x.name, x.type) for x in (*body.inputs[:states], *values[states:])]
    for place, (axis, backwards) in enumerate(zip(axes, scan_input_directions or (0,) * len(axes)), states):
        outer[place] = flipped(g, outer[place], axis) if backwards else outer[place]
        inputs[place] = inner.Gather(inputs[place], counter, axis=axis)
    step = _finished(inner, [going, *_inlined(inner, body, inputs)])
    steps = extent(g, values[states], axes[0])
    results = list(g.Loop(steps, None, *outer, body=step, captures=len(values) - states, outputs=len(body.outputs)))
    for place, backwards in enumerate(scan_output_directions or (), states):
        results[place] = flipped(g, results[place], 0) if backwards else results[place]
    for place, axis in enumerate(scan_output_axes or (), states):
        order = list(range(1, results[place].tensor.ndim))
        order.insert(axis % (len(order) + 1), 0)
        results[place] = g.Transpose(results[place], perm=tuple(order))
    return results
