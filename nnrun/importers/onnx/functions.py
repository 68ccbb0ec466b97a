"""A model's own functions."""

from collections.abc import Iterable
from functools import cache

from onnx import FunctionProto, ModelProto, NodeProto

from nnrun.graph.errors import ModelError
from nnrun.importers.onnx.converters import STANDARD

#: Of bodies and function calls within each other.
MAX_DEPTH = 32
#: Functions that each call the next twice let a small file stand for any number of nodes.
MAX_NODES = 1_000_000

#: A function's domain, name and overload.
Key = tuple[str, str, str]


def called_by(node: NodeProto) -> Key:
    return node.domain or STANDARD, node.op_type, node.overload


def functions_of(model: ModelProto) -> dict[Key, FunctionProto]:
    """Refuses a model that would take too long to expand, before any of that is done."""
    functions = {(f.domain or STANDARD, f.name, f.overload): f for f in model.functions}

    def count(nodes: Iterable[NodeProto], depth: int) -> int:
        check_depth(depth)
        return sum(
            (count_call(called_by(node), depth + 1) if called_by(node) in functions else 1)
            + sum(count(attribute.g.node, depth + 1) for attribute in node.attribute if attribute.HasField("g"))
            for node in nodes
        )

    @cache
    def count_call(key: Key, depth: int) -> int:
        return 1 + count(functions[key].node, depth)

    if functions and count(model.graph.node, 0) > MAX_NODES:
        raise ModelError(f"The model's functions expand to more than {MAX_NODES:,} nodes.")
    return functions


def check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise ModelError(f"Bodies or functions are nested more than {MAX_DEPTH} deep, or a function calls itself.")
