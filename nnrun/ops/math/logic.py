"""Comparisons, logic, bitwise operations and selection."""

from typing import Any

import numpy as np

from nnrun.graph import Array, Dim, TensorType, Unknown, is_known
from nnrun.ops.core.operands import common_dtype, has_rank, require_choice
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import broadcast_shape, require, same_shape

BOOL = np.dtype(bool)


def _truth(a: TensorType, b: TensorType) -> np.dtype:
    common_dtype(a, b)
    return BOOL


def _binary(name: str, function: np.ufunc, dtype: Any) -> None:
    @operator(name, shape=broadcast_shape, dtype=dtype)
    def reference(a: Array, b: Array) -> Array:
        return function(a, b)


_binary("Greater", np.greater, _truth)
_binary("GreaterOrEqual", np.greater_equal, _truth)
_binary("Less", np.less, _truth)
_binary("LessOrEqual", np.less_equal, _truth)
_binary("And", np.logical_and, _truth)
_binary("Or", np.logical_or, _truth)
_binary("Xor", np.logical_xor, _truth)
_binary("BitwiseAnd", np.bitwise_and, common_dtype)
_binary("BitwiseOr", np.bitwise_or, common_dtype)
_binary("BitwiseXor", np.bitwise_xor, common_dtype)


@operator()
def Equal(a: Array, b: Array) -> Array:
    return np.equal(a, b)


@Equal.types
def equal_type(a: TensorType, b: TensorType) -> TensorType:
    """Exporters compare a shape with -1 before an Expand. Answering that lets the shape's Dims through."""
    y = TensorType(_truth(a, b), broadcast_shape(a, b) if has_rank(a) and has_rank(b) else None)
    if a.contents is None or b.contents is None or (a.is_constant and b.is_constant):
        return y
    try:
        return TensorType(BOOL, y.dims, np.asarray(np.frompyfunc(_equal_sizes, 2, 1)(a.contents, b.contents), bool))
    except Unknown:
        return y


def _equal_sizes(a: Any, b: Any) -> bool:
    if a == b or is_known(a, b):
        return a == b
    # Only a Dim with a name is surely an axis's size. Others may come from arithmetic, and be negative.
    if isinstance(a, Dim) and a.name and b < 0:
        return False
    raise Unknown


@operator(shape=same_shape, dtype=BOOL)
def Not(x: Array) -> Array:
    return np.logical_not(x)


@operator(shape=same_shape)
def BitwiseNot(x: Array) -> Array:
    return np.invert(x)


@operator(shape=broadcast_shape, dtype=common_dtype)
def BitShift(x: Array, amount: Array, *, direction: str) -> Array:
    """Shifting by a negative amount, or by the whole width, leaves only the sign's extension, as it does in NumPy."""
    require_choice(direction, ("LEFT", "RIGHT"), "direction")
    return x << amount if direction == "LEFT" else x >> amount


@operator(shape=same_shape, dtype=BOOL)
def IsNaN(x: Array) -> Array:
    return np.isnan(x)


@operator(shape=same_shape, dtype=BOOL)
def IsInf(x: Array, *, detect_negative: int = 1, detect_positive: int = 1) -> Array:
    return np.isinf(x) & np.where(np.signbit(x), bool(detect_negative), bool(detect_positive))


def _where_dtype(condition: TensorType, a: TensorType, b: TensorType) -> np.dtype | None:
    require(condition.dtype is None or condition.dtype == BOOL, "the condition must be of type bool")
    return common_dtype(a, b)


@operator(shape=broadcast_shape, dtype=_where_dtype, symbolic=True)
def Where(condition: Array, a: Array, b: Array) -> Array:
    return np.where(condition, a, b)
