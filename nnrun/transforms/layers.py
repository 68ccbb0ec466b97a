"""A graph seen as the layers of its source file, with what each one holds and costs."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from nnrun.graph import SMALL, Cost, Graph, Layer, Node, TensorType, Type, Value, dtype_name, is_float
from nnrun.ops import OPERATORS, cost_of

#: Integer constants of up to this many elements are taken for shapes, axes or pads, and not for parameters.
LONGEST_SETTING = 16
#: Attributes whose absence means this value on every axis, which importers often spell out.
NEUTRAL = {"dilations": 1, "output_padding": 0, "pads": 0, "strides": 1}


@dataclass(frozen=True)
class LayerSummary:
    """One layer, under the name and type that its file gives it."""

    name: str
    type: str
    #: The operator that does most of its work, with the attributes that are not at their defaults.
    op: str
    attributes: dict[str, Any]
    #: Tensors by name. Constants are not among the inputs, and the weights are typed as they are stored.
    inputs: dict[str, Type]
    outputs: dict[str, Type]
    weights: dict[str, TensorType]
    #: Weights that several layers share count for the first.
    parameters: int
    weight_bytes: int
    #: None where it depends on a free size, on data or on an unknown operator.
    cost: Cost | None
    output_bytes: int | None
    #: It only prepares weights or works out a shape, which is done once and not in each run.
    folded: bool
    #: The layers of its sub-graphs, whose figures are for one pass.
    bodies: dict[str, list["LayerSummary"]]


def layer_of(node: Node) -> Layer:
    return node.layers[-1] if node.layers else Layer(node.name, node.op)


def cost(node: Node) -> Cost | None:
    # How often a body runs depends on the data.
    return None if node.bodies else cost_of(node, node.input_types, [value.type for value in node.outputs])


def busiest(nodes: Iterable[Node]) -> Node:
    """The node that does the most work. Where costs are unknown, the number of attributes has to tell."""
    return max(nodes, key=lambda node: (bool(node.bodies), (cost(node) or Cost()).flops, len(node.attributes)))


def fixed_values(graph: Graph) -> dict[Value, list[Value]]:
    """The values that are settled before a run, each with the parameters that it is made from."""
    fixed = {value: [value] if _is_parameter(value) else [] for value in graph.constants()}
    for node in graph.nodes:
        if node.op not in OPERATORS or not OPERATORS[node.op].pure or node.bodies:
            continue
        sources = parameters_of(node, fixed)
        types = [value.tensor for value in node.outputs]
        # A large tensor that is made from settings alone, as prior boxes are, is a layer in its own right.
        prepares = bool(sources) or all(type.is_static and type.size <= SMALL for type in types)
        if all(type.is_constant for type in types) or (prepares and all(x in fixed for x in node.operands)):
            fixed |= dict.fromkeys(node.outputs, sources)
    return fixed


def parameters_of(node: Node, fixed: dict[Value, list[Value]]) -> list[Value]:
    operands = node.operands[:1] if node.op == "Resize" else node.operands  # its scales are floats, but not learned
    return list(dict.fromkeys(source for value in operands for source in fixed.get(value, ())))


def settings_of(node: Node) -> dict[str, Any]:
    """As plain data, its attributes and the operands that act like them, such as a Reshape's shape."""
    found = dict(node.attributes)
    parameters = OPERATORS[node.op].signature.parameters.values() if node.op in OPERATORS else ()
    for name, x in zip((p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD), node.inputs):
        if x and x.tensor.is_constant and x.tensor.size and (node.op == "Resize" or not _is_parameter(x)):
            found[name] = x.tensor.array()
    return {name: _plain(value) for name, value in found.items() if value is not None and not isinstance(value, Graph)}


def summarize_layers(graph: Graph, counted: set[Any] | None = None) -> list[LayerSummary]:
    """The layers in running order. `counted` holds the weights that an enclosing graph has counted already."""
    counted = set() if counted is None else counted
    fixed, users, results = fixed_values(graph), graph.users(), set(graph.outputs.values())
    layers = []
    for layer, group in groupby(graph.nodes, layer_of):
        nodes = dict.fromkeys(group)
        made = [value for node in nodes for value in node.outputs]
        outputs = [y for y in made if y in results or any(user not in nodes for user in users[y])] or made[-1:]
        working = [node for node in nodes if not all(y in fixed and y not in results for y in node.outputs)]
        weights = {value: value.weights for node in working for value in parameters_of(node, fixed) if value.weights}
        new = set(weights.values()) - counted
        counted |= new
        main, costs = busiest(working or nodes), [cost(node) for node in working]
        inputs = [x for node in nodes for x in node.operands if not x.weights and x.producer not in nodes]
        layers.append(
            LayerSummary(
                *layer,
                op=main.op,
                attributes=_notable(main),
                inputs={value.name: value.type for value in inputs},
                outputs={value.name: value.type for value in outputs},
                weights={value.name: TensorType(w.stored_dtype, w.shape) for value, w in weights.items()},
                parameters=sum(w.size for w in new),
                weight_bytes=sum(w.size * w.stored_dtype.itemsize for w in new),
                cost=None if None in costs else sum(filter(None, costs), Cost()),
                output_bytes=_bytes(outputs) if working else 0,
                folded=not working,
                bodies={name: summarize_layers(body, counted) for node in nodes for name, body in node.bodies.items()},
            )
        )
    return layers


def walk(layers: Iterable[LayerSummary]) -> Iterator[LayerSummary]:
    """Every layer, those of sub-graphs included."""
    for layer in layers:
        yield layer
        for body in layer.bodies.values():
            yield from walk(body)


def _is_parameter(constant: Value) -> bool:
    type = constant.tensor
    could_index = type.dtype is not None and not is_float(type.dtype) and type.dtype.itemsize >= 4
    return type.size > (LONGEST_SETTING if could_index else 0) and type.ndim > 0


def _bytes(values: list[Value]) -> int | None:
    types = [value.tensor for value in values]
    return sum(t.size * np.dtype(t.dtype).itemsize for t in types) if all(t.is_static for t in types) else None


def _notable(node: Node) -> dict[str, Any]:
    defaults = OPERATORS[node.op].defaults if node.op in OPERATORS else {}
    return {
        name: value
        for name, value in settings_of(node).items()
        if value != _plain(defaults.get(name)) and not (isinstance(value, list) and _is_neutral(name, value))
    }


def _is_neutral(name: str, items: list[Any]) -> bool:
    return name in NEUTRAL and all(item == NEUTRAL[name] for item in items)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.tolist() if value.size <= LONGEST_SETTING else str(TensorType(value.dtype, value.shape))
    if isinstance(value, np.dtype):
        return dtype_name(value)
    return list(value) if isinstance(value, tuple) else str(value) if isinstance(value, Type) else value
