"""Arithmetic, logic, casts and matrix products."""

from functools import reduce
from typing import Any

import numpy as np

from nnrun.exporters.ir.elements import element_type
from nnrun.exporters.ir.table import Translator, renames, require, translates
from nnrun.graph import STRING, Node, TensorType, Value, dtype_name, is_float
from nnrun.ops import OPERATORS, Emitter, cast, literal
from nnrun.ops.core.rules import broadcast_shape
from nnrun.ops.math.casts import limits
from nnrun.transforms.decompose.pieces import dtype_of
from nnrun.transforms.rewrite import rule

renames({op: f"{op}-1" for op in ("Abs", "Acos", "Asin", "Atan", "Cos", "Cosh", "Erf", "Exp", "Floor", "Log")})
renames({op: f"{op}-1" for op in ("Sign", "Sin", "Sinh", "Sqrt", "Tan", "Tanh")})
renames({op: f"{op}-4" for op in ("Acosh", "Asinh", "Atanh")})
renames({"Ceil": "Ceiling-1", "Neg": "Negative-1", "Not": "LogicalNot-1", "BitwiseNot": "BitwiseNot-13"})
renames({"Round": "Round-5"}, mode="half_to_even")
renames({"Div": "Divide-1"}, auto_broadcast="numpy", m_pythondiv=False)
renames({"MatMul": "MatMul-1"}, transpose_a=False, transpose_b=False)
renames(
    {
        "Add": "Add-1",
        "Sub": "Subtract-1",
        "Mul": "Multiply-1",
        "Greater": "Greater-1",
        "GreaterOrEqual": "GreaterEqual-1",
        "Less": "Less-1",
        "LessOrEqual": "LessEqual-1",
        "And": "LogicalAnd-1",
        "Or": "LogicalOr-1",
        "Xor": "LogicalXor-1",
        "BitwiseAnd": "BitwiseAnd-13",
        "BitwiseOr": "BitwiseOr-13",
        "BitwiseXor": "BitwiseXor-13",
        "Where": "Select-1",
    },
    auto_broadcast="numpy",
)

translates("Identity")(lambda g, x: x)
translates("Reciprocal")(lambda g, x: g.Div(1.0, x))
translates("Sum")(lambda g, *inputs: reduce(g.Add, inputs))
translates("Mean")(lambda g, *inputs: g.Div(reduce(g.Add, inputs), float(len(inputs))))
translates("Einsum")(lambda g, *inputs, equation: g.layer("Einsum-7", *inputs, equation=equation.replace(" ", "")))
translates("Mod")(lambda g, a, b, *, fmod: g.layer("Mod-2" if fmod else "FloorMod-1", a, b, auto_broadcast="numpy"))
translates("CastLike")(lambda g, x, model, **options: g.Cast(x, to=dtype_of(model), **options))
translates("IsNaN")(lambda g, x: g.layer("IsNaN-10", x) if g.version > 10 else g.Not(g.Equal(x, x)))


@rule("_(...)")
def empty_broadcast(g: Emitter, node: Node) -> Value | None:
    """OpenVINO can crash on arithmetic that broadcasts to an empty result, so there is none in the file.

    The Reshape fails if the model is later resized to have elements here, which would otherwise be zeros.
    """
    if node.op not in OPERATORS or OPERATORS[node.op].shape_rule is not broadcast_shape:
        return None
    result = node.outputs[0].tensor
    if not result.is_static or result.size or all(x.tensor.dims == result.dims for x in node.operands):
        return None
    zeros = reduce(g.Expand, map(g.Shape, node.operands), g.like(node.outputs[0], 0))
    return g.Reshape(zeros, list(result.shape), allowzero=1)


@translates("Equal")
def equal(g: Translator, a: Value, b: Value) -> Value:
    require(a.tensor.dtype != STRING, "OpenVINO does not compare strings")
    return g.layer("Equal-1", a, b, auto_broadcast="numpy")


@translates("IsInf")
def is_inf(g: Translator, x: Value, *, detect_negative: int, detect_positive: int) -> Value:
    return g.layer("IsInf-10", x, detect_negative=bool(detect_negative), detect_positive=bool(detect_positive))


@translates("Max", "Min")
def extreme(g: Translator, *inputs: Value) -> Value:
    if len(inputs) != 2:
        return reduce(getattr(g, g.node.op), inputs)
    return g.layer(f"{g.node.op}imum-1", *inputs, auto_broadcast="numpy")


@translates("Pow")
def power(g: Translator, x: Value, exponent: Value) -> Value:
    if is_float(dtype_of(exponent)) and not is_float(dtype_of(x)):
        return cast(g, g.Pow(cast(g, x, np.float32), exponent), dtype_of(x))
    return g.layer("Power-1", x, cast(g, exponent, dtype_of(x)), auto_broadcast="numpy")


@translates("BitShift")
def bit_shift(g: Translator, x: Value, count: Value, *, direction: str) -> Value:
    """IR leaves open what a negative count or one of the whole width gives. Here that leaves only the sign."""
    y = g.layer(f"Bitwise{direction.title()}Shift-15", x, count, auto_broadcast="numpy")
    bits, zero = 8 * dtype_of(x).itemsize, g.like(x, 0)
    if (counts := literal(count)) is not None and ((counts >= 0) & (counts < bits)).all():
        return y
    sign = g.Neg(g.CastLike(g.Less(x, zero), x)) if direction == "RIGHT" and dtype_of(x).kind == "i" else zero
    return g.Where(g.And(g.GreaterOrEqual(count, zero), g.Less(count, g.like(x, bits))), y, sign)


@translates("Clip")
def clip(g: Translator, x: Value, low: Value | None = None, high: Value | None = None) -> Value:
    bounds = [np.nan if literal(bound) is None else float(literal(bound).item()) for bound in (low, high)]
    if is_float(x.tensor.dtype) and np.isfinite(bounds).all() and bounds[0] <= bounds[1]:
        return g.layer("Clamp-1", x, min=bounds[0], max=bounds[1])
    if bounds[0] > bounds[1]:
        low = high  # the same result, but OpenVINO would fuse the two into a Clamp that it refuses
    x = x if low is None else g.Max(x, g.scalar(low))
    return x if high is None else g.Min(x, g.scalar(high))


@translates("Cast")
def convert(g: Translator, x: Value, *, to: np.dtype, saturate: int) -> Value:
    if x.tensor.dtype == to:
        return x
    require(STRING not in (to, x.tensor.dtype), "IR cannot cast to or from strings")
    require("e8m0" not in to.name, f"IR rounds to {dtype_name(to)} in another way")
    if saturate and to.name.startswith("float8"):
        x, largest = cast(g, x, np.float32), float(limits(to).max)
        x = g.Where(g.Greater(g.Abs(x), largest), g.Mul(g.Sign(x), largest), x)  # OpenVINO's Clamp would lose NaN
    return g.layer("Convert-1", x, destination_type=element_type(to))


@translates("Gemm")
def gemm(
    g: Translator, a: Value, b: Value, c: Any = None, *, alpha: float, beta: float, transA: int, transB: int
) -> Value:
    y = g.layer("MatMul-1", a, b, transpose_a=bool(transA), transpose_b=bool(transB))
    y = y if alpha == 1 else g.Mul(y, g.like(y, alpha))
    return y if c is None or beta == 0 else g.Add(y, c if beta == 1 else g.Mul(c, g.like(c, beta)))


@translates("Dropout")
def dropout(g: Translator, x: Value, ratio: Any = None, training: Any = None, **_: Any) -> list[Value]:
    idle = training is None or literal(training) == 0 or literal(ratio) == 0
    require(idle, "IR has no dropout for training")
    return [
        x,
        g.layer("Broadcast-3", True, g.Shape(x), mode="numpy", gives=[TensorType(np.dtype(bool), x.tensor.dims)]),
    ]
