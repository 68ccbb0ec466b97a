"""ONNX has no variables, so each becomes an input and an output, which the caller feeds back."""

import numpy as np

from nnrun.graph import Graph, Value
from nnrun.graph.names import Names
from nnrun.ops import Emitter
from nnrun.transforms.structure import prune

#: Operators that give zeros if their first input holds only zeros.
KEEP_ZEROS = ("Cast", "CastLike", "Expand", "Identity", "Reshape", "Squeeze", "Tile", "Transpose", "Unsqueeze")


def with_state_as_ports(graph: Graph) -> Graph:
    """With the input `NAME` and the output `NAME.next` for each variable that starts as zeros.

    Any other start would be lost, so such a variable stays as it is, and is refused along with whatever else is.
    """
    reads = [node for node in graph.nodes if node.op == "ReadState"]
    variables = {node.attributes["variable"] for node in graph.nodes if node.op in ("ReadState", "WriteState")}
    variables -= {node.attributes["variable"] for node in reads if not _is_zeros(node.operands[0])}
    if not variables:
        return graph
    names = Names([*(x.name for x in graph.inputs), *graph.outputs])
    g = Emitter()
    new = {x: g.input(x.name, x.type) for x in graph.inputs} | {x: x for x in graph.constants()}
    ports: dict[str, Value] = {}
    written: dict[str, Value] = {}
    for node in graph.nodes:
        inputs = [x and new[x] for x in node.inputs]
        variable = node.attributes.get("variable", "")
        if node.op == "ReadState" and variable in variables:
            if variable not in ports:
                ports[variable] = g.input(names.fresh(variable), node.outputs[0].type)
            new[node.outputs[0]] = ports[variable]
        elif node.op == "WriteState" and variable in variables:
            new[node.outputs[0]] = written[variable] = new[node.operands[0]]
        else:
            new.update(zip(node.outputs, g.copy(node, inputs)))
    outputs = {name: new[value] for name, value in graph.outputs.items()}
    outputs |= {names.fresh(f"{variable}.next"): value for variable, value in (ports | written).items()}
    return prune(g.finish(outputs))


def _is_zeros(x: Value) -> bool:
    while x.producer and x.producer.op in KEEP_ZEROS:
        x = x.producer.operands[0]
    if x.producer and x.producer.op == "ConstantOfShape":
        return not np.any(x.producer.attributes["value"])
    return x.weights is not None and not x.weights.stored.any()
