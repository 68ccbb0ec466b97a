"""Changing a graph's layers and weights. Each function gives a new graph, with its types worked out again."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from nnrun.api.model.layers import Layers
from nnrun.graph import SMALL, STRING, Array, Graph, Layer, Node, Value, Weights, dtype_name, is_float
from nnrun.graph.errors import InputError, did_you_mean
from nnrun.importers.native.schema import DTYPES
from nnrun.ops import OPERATORS, Emitter


def with_weights(graph: Graph, arrays: Mapping[str, Any]) -> Graph:
    """With these elements in the constants of the same names."""
    swaps = {
        old: _constant(old, as_weights(old.name, arrays[old.name], old.tensor.dtype))
        for old in graph.constants()
        if old.name in arrays
    }
    return _rebuilt(_substituted(graph, swaps))


def as_weights(name: str, data: Any, dtype: np.dtype | None = None) -> Weights:
    """A copy, so that the model does not change along with the caller's array."""
    given = np.asarray(data)
    if given.dtype.kind in "OU":
        given = given.astype(str).astype(STRING)
    dtype = given.dtype.newbyteorder("=") if dtype is None else dtype
    if dtype_name(dtype) not in DTYPES:
        raise InputError(f"The weights {name!r} are {dtype.name}, which a model cannot hold.")
    if (given.dtype == STRING) == (dtype == STRING):
        with np.errstate(all="ignore"):
            array = given.astype(dtype, order="C")
        if np.array_equal(*(map(np.isfinite, (array, given)) if is_float(dtype) else (array, given))):
            return Weights.of(array)
    raise InputError(f"The weights {name!r} are {dtype_name(dtype)}, which cannot hold the values given.")


def with_layer(
    graph: Graph,
    spare: Mapping[str, Weights],
    layer: Layer,
    operands: Sequence[Any],
    attributes: Mapping[str, Any],
    after: str | None,
    outputs: int,
) -> Graph:
    if layer.type not in OPERATORS:
        raise InputError(f"There is no operator {layer.type!r}.{did_you_mean(layer.type, OPERATORS)}")
    if not layer.name or layer.name in graph.by_name():
        raise InputError(f"A new layer needs a name of its own, and {layer.name!r} is not free.")
    attributes = {name: as_attribute(value) for name, value in attributes.items()}
    inputs = [_operand(graph, spare, x) for x in ([] if after is None else [after]) + list(operands)]
    g = Emitter(strict=True)
    with g.standing_for(layer):
        results = g.emit(layer.type, inputs, attributes, outputs)
    if after is None:
        read = set(g.nodes[-1].operands)
        names = [layer.name] if outputs == 1 else [f"{layer.name}.{index}" for index in range(outputs)]
        ends = {name: y for name, y in graph.outputs.items() if y not in read} | dict(zip(names, results))
        return _rebuilt(Graph(graph.inputs, graph.nodes + g.nodes, ends))
    graph = _substituted(graph, {inputs[0]: results[0]})
    return _rebuilt(Graph(graph.inputs, g.nodes + graph.nodes, graph.outputs))


def without_layer(graph: Graph, name: str) -> Graph:
    """What read the layer's output reads its first computed input instead."""
    node = graph.nodes[Layers(graph).index(name)]
    rest = Graph(graph.inputs, [other for other in graph.nodes if other is not node], graph.outputs)
    needed = {*rest.outputs.values(), *(value for other in rest.nodes for value in other.operands)}
    source = next((value for value in node.operands if not value.weights), next(iter(node.operands), None))
    if not needed.isdisjoint(node.outputs[1:] if source else node.outputs):
        raise InputError(f"Layer {name!r} has no input to stand in for each output. Reconnect its readers first.")
    return _rebuilt(_substituted(rest, dict.fromkeys(node.outputs, source) if source else {}))


def reconnected(graph: Graph, spare: Mapping[str, Weights], name: str, sources: Mapping[int, Any]) -> Graph:
    position = Layers(graph).index(name)
    node, inputs = graph.nodes[position], list(graph.nodes[position].inputs)
    for index, source in sorted(sources.items()):
        if not 0 <= index <= len(inputs):
            raise InputError(f"Layer {name!r} has {len(inputs)} inputs, so it cannot get one at position {index}.")
        operand = _operand(graph, spare, source)
        if not isinstance(operand, Value | None):
            operand = _constant(Value(), as_weights(name, operand))
        inputs[index : index + 1] = [operand]
    if node.op in OPERATORS:
        OPERATORS[node.op].complete(inputs, node.attributes)
    nodes = [*graph.nodes[:position], replace(node, inputs=inputs), *graph.nodes[position + 1 :]]
    return _rebuilt(Graph(graph.inputs, nodes, graph.outputs))


def with_float16_weights(graph: Graph) -> Graph:
    """Small constants, such as scales and epsilons, stay float32. So do those that float16 would ruin."""
    swaps = {}
    for old in graph.constants():
        if (weights := old.weights) and weights.stored_dtype == np.float32 and weights.size > SMALL:
            half = _as_float16(weights.stored)
            swaps[old] = old if half is None else _constant(old, replace(half, dtype=weights.dtype))
    graph = _substituted(graph, swaps)
    for node in graph.nodes:
        node.attributes = node.attributes | {name: with_float16_weights(body) for name, body in node.bodies.items()}
    return _rebuilt(graph, strict=False)


def _as_float16(array: Array) -> Weights | None:
    with np.errstate(all="ignore"):
        half, finite = array.astype(np.float16), np.isfinite(array)
        error, largest = (np.abs(x).max(where=finite, initial=0) for x in (half - array, array))
    # Within float16's range, rounding errs by at most half of this.
    return Weights.of(half) if error <= largest * 2**-10 else None


def _constant(old: Value, weights: Weights) -> Value:
    return Value(old.name, weights.type(), weights, aliases=old.aliases)


def _operand(graph: Graph, spare: Mapping[str, Weights], given: Any) -> Any:
    """The value that a string names. Anything else is the data of a new constant."""
    if not isinstance(given, str):
        return given.copy() if isinstance(given, np.ndarray) else given
    return _constant(Value(given), spare[given]) if given in spare else graph.find(given)[0]


def as_attribute(value: Any) -> Any:
    """The graph's form of what a caller would write: a dtype for `np.float16`, and a tuple for a list."""
    if isinstance(value, type):
        return np.dtype(value)
    return tuple(value) if isinstance(value, list) else value


def _substituted(graph: Graph, swaps: Mapping[Value, Value]) -> Graph:
    """With new nodes, which read the new values in place of the old."""
    nodes = [replace(node, inputs=[x and swaps.get(x, x) for x in node.inputs]) for node in graph.nodes]
    return Graph(graph.inputs, nodes, {name: swaps.get(y, y) for name, y in graph.outputs.items()})


def _rebuilt(draft: Graph, strict: bool = True) -> Graph:
    """A proper graph from nodes in any order, whose values still belong to another graph."""
    g = Emitter(strict)
    g.inputs = [Value(old.name, old.type, aliases=old.aliases) for old in draft.inputs]
    copies = g.inline(Graph(draft.inputs, _in_running_order(draft.nodes), draft.outputs), g.inputs)
    for old, new in copies.items():
        if new.producer and draft.outputs.get(old.name, old) is not old:
            new.name = ""  # an output's name has passed to another value
    return g.finish({name: copies[value] for name, value in draft.outputs.items()})


def _in_running_order(nodes: list[Node]) -> list[Node]:
    """As close to the given order as can be."""
    producers = {value: position for position, node in enumerate(nodes) for value in node.outputs}
    sorter = TopologicalSorter({i: [producers[x] for x in n.operands if x in producers] for i, n in enumerate(nodes)})
    try:
        sorter.prepare()
    except CycleError as error:
        raise InputError(f"That would make {nodes[error.args[1][0]]} depend on its own output.") from None
    ordered: list[Node] = []
    ready: list[int] = []
    while sorter.is_active():
        for position in sorter.get_ready():
            heapq.heappush(ready, position)
        sorter.done(first := heapq.heappop(ready))
        ordered.append(nodes[first])
    return ordered
