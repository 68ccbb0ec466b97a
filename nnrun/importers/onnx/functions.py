"""A model's own functions."""

from collections.abc import Iterable
from functools import cache

from onnx import FunctionProto, ModelProto, NodeProto

from nnrun.graph.errors import ModelError
from nnrun.graph.limits import require_within
from nnrun.importers.onnx.converters import STANDARD

#: A function's domain, name and overload.
Key = tuple[str, str, str]


def called_by(node: NodeProto) -> Key:
    return node.domain or STANDARD, node.op_type, node.overload


def functions_of(model: ModelProto) -> dict[Key, FunctionProto]:
    """Refuses a model that would take too long to expand, before any of that is done.

    Functions that each call the next twice let a small file stand for any number of nodes.
    """
    functions = {(f.domain or STANDARD, f.name, f.overload): f for f in model.functions}
    calling: list[Key] = []

    def count(nodes: Iterable[NodeProto], depth: int) -> int:
        require_within("nesting", depth)
        return sum(
            (count_call(called_by(node), depth + 1) if called_by(node) in functions else 1)
            + sum(count(attribute.g.node, depth + 1) for attribute in node.attribute if attribute.HasField("g"))
            for node in nodes
        )

    @cache
    def count_call(key: Key, depth: int) -> int:
        if key in calling:
            raise ModelError(f"The function {key[1]!r} calls itself.")
        calling.append(key)
        total = 1 + count(functions[key].node, depth)
        calling.pop()
        return total

    require_within("nodes", count(model.graph.node, 0) if functions else len(model.graph.node))
    return functions
