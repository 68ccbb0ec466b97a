"""Changes to what a graph takes and gives."""

from collections.abc import Mapping

from nnrun.graph import MAIN, Graph, Network, Node, Type, Value
from nnrun.ops import OPERATORS, Emitter


def prune(graph: Graph) -> Graph:
    """Without the nodes that neither an output nor a variable depends on. It shares the rest with `graph`."""
    needed = set(graph.outputs.values())
    kept = []
    for node in reversed(graph.nodes):
        if not needed.isdisjoint(node.outputs) or _touches_state(node):
            needed.update(node.operands)
            kept.append(node)
    return Graph(graph.inputs, kept[::-1], graph.outputs)


def _touches_state(node: Node) -> bool:
    if node.op in OPERATORS and "state" in OPERATORS[node.op].supplied:
        return True
    return any(_touches_state(inner) for body in node.bodies.values() for inner in body.nodes)


def with_outputs(graph: Graph, names: list[str]) -> Graph:
    """The part of the graph that computes these tensors or layers."""
    return prune(Graph(graph.inputs, graph.nodes, dict(zip(names, graph.find(*names)))))


def with_input_types(graph: Graph, types: Mapping[str, Type]) -> Graph:
    """A copy in which the named inputs have new types, and all other types follow from them."""
    g = Emitter()
    g.inputs = [Value(old.name, types.get(old.name, old.type), aliases=old.aliases) for old in graph.inputs]
    copies = g.inline(graph, g.inputs)
    return g.finish({name: copies[value] for name, value in graph.outputs.items()})


def squash(network: Network) -> Graph:
    """All stages as one graph. A stage's input takes the earlier output of the same name, or else is a model input."""
    if len(network.stages) == 1:
        return network.stages[MAIN]
    g = Emitter()
    ready: dict[str, Value] = {}
    for stage in network.stages.values():
        inputs = [ready.pop(x.name) if x.name in ready else g.input(x.name, x.type) for x in stage.inputs]
        copies = g.inline(stage, inputs)
        ready |= {name: copies[value] for name, value in stage.outputs.items()}
    return g.finish(ready)
