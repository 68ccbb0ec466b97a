"""Elementwise operators as expressions over the span kernels, which is the form in which they fuse.

An expression is a Value, a number, or a tuple of a function in `kernels.functions` and its operands.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from nnrun.engine.planning.info import GraphInfo
from nnrun.graph import Node, Value

Expression: TypeAlias = Any


def _applying(function: str) -> Callable[..., Expression]:
    return lambda *operands, **_: (function, *operands)


def _folding(function: str) -> Callable[..., Expression]:
    return lambda *operands: functools.reduce(lambda a, b: (function, a, b), operands) if len(operands) > 1 else None


def _power(x: Expression, exponent: Expression) -> Expression:
    square = "multiply", x, x
    return {2: square, 3: ("multiply", square, x), -1: ("divide", 1, x)}.get(exponent)


def _clip(x: Expression, low: Expression = None, high: Expression = None) -> Expression:
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    if any(isinstance(bound, Value) or math.isnan(bound) for bound in (low, high)):
        return "minimum", ("maximum", x, low), high  # the quicker kernel would pass over a bound that is NaN
    return "clip", x, low, high


def _elu(x: Expression, alpha: float) -> Expression:
    return "where", x, x, ("multiply", ("subtract", ("exp", x), 1), alpha)


def quantized(x: Expression, scale: Expression, zero_point: Expression, dtype: Any) -> Expression:
    return "saturate", ("quantize", x, scale, zero_point or 0), int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


#: Each takes a node's inputs and attributes, and gives None for a form that it does not cover.
EXPRESSIONS: dict[str, Callable[..., Expression]] = {
    "Abs": _applying("absolute"),
    "Add": _applying("add"),
    "Cast": lambda x, **_: ("multiply", x, 1),
    "Clip": _clip,
    "DequantizeLinear": lambda x, scale, zero_point=None, **_: ("dequantize", x, scale, zero_point or 0),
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
    "QuantizeLinear": lambda x, scale, zero_point=None, *, dtype, **_: quantized(x, scale, zero_point, dtype),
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


def expression(info: GraphInfo, node: Node) -> Expression:
    """The node in terms of its inputs, with numbers for constants of one element. None if no kernel computes it."""
    if node.op not in EXPRESSIONS or not _has_native_types(info, node):
        return None
    operands = [number_or_value(info, x) for x in node.inputs]
    extra = {"dtype": info.type(node.outputs[0]).dtype} if node.op == "QuantizeLinear" else {}
    return EXPRESSIONS[node.op](*operands, **node.attributes, **extra)


def number_or_value(info: GraphInfo, x: Value | None) -> Expression:
    return float(info.array(x).item()) if x is not None and info.is_constant(x) and info.type(x).size == 1 else x


def _has_native_types(info: GraphInfo, node: Node) -> bool:
    (first, *others), result = node.operands, node.outputs[0]
    match node.op:
        case "Where":
            return info.is_static_f32(*others, result)
        case "Pow":
            return info.is_static_f32(first, result)
        case "Cast":
            return (info.is_bytes(first) or info.type(first).dtype == np.bool_) and info.is_static_f32(result)
        case "QuantizeLinear" | "DequantizeLinear":
            real, integers = (first, result) if node.op == "QuantizeLinear" else (result, first)
            if not (info.is_static_f32(real, others[0]) and info.is_bytes(integers)):
                return False
            precision = node.attributes.get("precision")
            per_tensor = all(
                info.type(x).dims == () or (info.type(x).dims == (1,) and info.shape(real)) for x in others
            )
            return per_tensor and (precision is None or precision == np.float32)
    return info.is_static_f32(first, *others, result)
