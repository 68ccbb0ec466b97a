"""Patterns over the graph, written as Python expressions.

Relu(Add(x, y))         nodes by operator; Add, Mul and their like match either way round
x                       any value, bound to that name; the same name twice is the same value
_                       any value, or an omitted one
const(w)                a constant
0.5                     a constant with this one element
Conv(x, ...)            further inputs may follow
(c := Conv(...))        binds a node's output, whose `producer` has the attributes
(Add | Sub)(x, y)       either operator; `_(...)` is any
"""

import ast
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from nnrun.graph import Node, Value

COMMUTATIVE = {"Add", "And", "Equal", "Max", "Min", "Mul", "Or"}
ANY = "_"


@dataclass(frozen=True)
class Match:
    bindings: dict[str, Value]
    #: The nodes that the pattern covers, its root first.
    nodes: tuple[Node, ...]


def parse(pattern: str) -> ast.Call:
    tree = ast.parse(f"({pattern})", mode="eval").body
    assert isinstance(tree, ast.Call)
    return tree


def operators(call: ast.Call) -> list[str]:
    """The operators that the pattern's root may have."""

    def names(tree: Any) -> list[str]:
        return names(tree.left) + names(tree.right) if isinstance(tree, ast.BinOp) else [tree.id]

    return names(call.func)


def matches(call: ast.Call, node: Node, so_far: Match | None = None) -> Iterator[Match]:
    """Every way in which the pattern fits with `node` as its root."""
    allowed = operators(call)
    if node.op not in allowed and ANY not in allowed:
        return
    so_far = so_far or Match({}, ())
    if node not in so_far.nodes:
        so_far = Match(so_far.bindings, (*so_far.nodes, node))
    yield from _match_all(call.args, node.inputs, so_far)
    if node.op in COMMUTATIVE and len(node.inputs) == len(call.args) == 2:
        yield from _match_all(call.args, node.inputs[::-1], so_far)


def scalar(value: Value | None) -> Any:
    """The number in a constant of one element, or None."""
    if value is None or not value.tensor.is_constant or value.tensor.size != 1:
        return None
    return value.tensor.array().item()


def _match_all(patterns: list[ast.expr], values: list[Value | None], so_far: Match) -> Iterator[Match]:
    match patterns:
        case [ast.Constant(value=rest)] if rest is Ellipsis:
            yield so_far
        case []:
            if not values:
                yield so_far
        case [first, *others]:
            for found in _match_one(first, values[0] if values else None, so_far):
                yield from _match_all(others, values[1:], found)


def _match_one(pattern: ast.expr, value: Value | None, so_far: Match) -> Iterator[Match]:
    match pattern:
        case ast.Name("_"):
            yield so_far
        case _ if value is None:
            return
        case ast.Name(name):
            if so_far.bindings.get(name, value) is value:
                yield Match(so_far.bindings | {name: value}, so_far.nodes)
        case ast.NamedExpr(name, inner):
            for found in _match_one(inner, value, so_far):
                yield from _match_one(name, value, found)
        case ast.Call(ast.Name("const"), [name]):
            if value.weights is not None:
                yield from _match_one(name, value, so_far)
        case ast.Call():
            if value.producer is not None and value.producer.outputs[0] is value:
                yield from matches(pattern, value.producer, so_far)
        case _:
            number = scalar(value)
            if isinstance(number, int | float) and math.isclose(number, ast.literal_eval(pattern), rel_tol=1e-6):
                yield so_far
