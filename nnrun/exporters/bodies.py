"""Other runtimes work out the types inside every body as they load a model, whether or not it will run."""

from collections.abc import Sequence
from contextlib import suppress

from nnrun.graph import Graph, Node, Type, Value
from nnrun.graph.errors import ShapeError, UnsupportedError
from nnrun.ops import Emitter, require_sound
from nnrun.ops.control.flow import entering
from nnrun.transforms.structure import prune


def require_fitting_branches(typed: Graph) -> None:
    """Takes what `with_typed_bodies` gives."""
    branches = [(node, body) for node in typed.walk() if node.op == "If" for body in node.bodies.values()]
    for node, branch in branches:
        try:
            for inner in prune(branch).nodes:
                require_sound(inner)
        except ShapeError as error:
            raise UnsupportedError(
                f"A branch of {node} does not fit the model's input sizes, and other runtimes refuse that even if it "
                f"is never taken. Convert without --shape and --batch, or to .nnr.\n{error}"
            ) from error


def with_typed_bodies(graph: Graph, types: Sequence[Type]) -> Graph:
    """A copy for inputs of these types. An If that they decide gives way to its branch, as the other may not fit."""
    g = Emitter()
    g.inputs = [Value(old.name, new, aliases=old.aliases) for old, new in zip(graph.inputs, types, strict=True)]
    return g.finish(dict(zip(graph.outputs, _copy(g, graph, g.inputs))))


def _copy(g: Emitter, graph: Graph, inputs: Sequence[Value]) -> list[Value]:
    copies = {old: old.detached() for old in graph.constants()}
    copies.update(zip(graph.inputs, inputs))
    for node in graph.nodes:
        operands = [value and copies[value] for value in node.inputs]
        if node.op == "If" and (condition := copies[node.operands[0]].tensor).is_constant:
            branch = node.bodies["then_branch" if condition.array().item() else "else_branch"]
            results = _copy(g, branch, [copies[value] for value in node.operands[1:]])
        else:
            results = g.copy(node, operands, **_typed(node, operands))
        copies.update(zip(node.outputs, results))
    return [copies[value] for value in graph.outputs.values()]


def _typed(node: Node, operands: list[Value | None]) -> dict[str, Graph]:
    if node.op in ("If", "Loop", "Scan"):
        with suppress(ShapeError):  # a body that never runs need not fit
            types = entering(node, [None if x is None else x.type for x in operands])
            return {name: with_typed_bodies(body, types) for name, body in node.bodies.items()}
    return {}
