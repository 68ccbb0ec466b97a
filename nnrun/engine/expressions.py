"""Elementwise operators as expressions over the span kernels, which is the form in which they fuse.

An expression is a Value, a number, or a tuple of a function in `kernels.functions` and its operands.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

from nnrun.engine.draft import Draft
from nnrun.graph import Node

Expression: TypeAlias = Any


def _applying(function: str) -> Callable[..., Expression]:
    return lambda *operands, **_: (function, *operands)


def _folding(function: str) -> Callable[..., Expression]:
    return lambda *operands: functools.reduce(lambda a, b: (function, a, b), operands) if len(operands) > 1 else None


def _power(x: Expression, exponent: Expression) -> Expression:
    square = "multiply", x, x
    return {2: square, 3: ("multiply", square, x), -1: ("divide", 1, x)}.get(exponent)


def _clip(x: Expression, low: Expression = None, high: Expression = None) -> Expression:
    return "clip", x, -math.inf if low is None else low, math.inf if high is None else high


def _elu(x: Expression, alpha: float) -> Expression:
    return "where", x, x, ("multiply", ("subtract", ("exp", x), 1), alpha)


#: Each takes a node's inputs and attributes, and gives None for a form that it does not cover.
EXPRESSIONS: dict[str, Callable[..., Expression]] = {
    "Abs": _applying("absolute"),
    "Add": _applying("add"),
    "Clip": _clip,
    "Div": _applying("divide"),
    "Elu": _elu,
    "Erf": _applying("erf"),
    "Exp": _applying("exp"),
    "Gelu": lambda x, approximate: {"none": ("gelu", x), "tanh": ("tanh_gelu", x)}.get(approximate),
    "HardSigmoid": lambda x, alpha, beta: ("hard_sigmoid", x, alpha, beta),
    "HardSwish": _applying("hard_swish"),
    "LeakyRelu": lambda x, alpha: ("leaky", x, alpha),
    "Max": _folding("maximum"),
    "Min": _folding("minimum"),
    "Mul": _applying("multiply"),
    "Neg": lambda x: ("multiply", x, -1),
    "Pow": _power,
    "PRelu": _applying("leaky"),
    "Reciprocal": lambda x: ("divide", 1, x),
    "Relu": lambda x: _clip(x, 0),
    "Round": _applying("round_to_even"),
    "Sigmoid": _applying("sigmoid"),
    "Sqrt": _applying("sqrt"),
    "Sub": _applying("subtract"),
    "Sum": _folding("add"),
    "Swish": lambda x, alpha: ("swish", x, alpha),
    "Tanh": _applying("tanh"),
    "Where": _applying("where"),
}


def expression(draft: Draft, node: Node) -> Expression:
    """The node in terms of its inputs, with numbers for constants of one element. None if no kernel computes it."""
    floats = node.inputs[1:] if node.op == "Where" else node.inputs[:1] if node.op == "Pow" else node.inputs
    if node.op not in EXPRESSIONS or not draft.is_native(*floats, *node.outputs):
        return None
    operands = [
        float(draft.array(x).item()) if x is not None and draft.is_constant(x) and draft.type(x).size == 1 else x
        for x in node.inputs
    ]
    return EXPRESSIONS[node.op](*operands, **node.attributes)
