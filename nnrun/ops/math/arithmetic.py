"""Elementwise arithmetic on several operands, which broadcast."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, TensorType, is_known
from nnrun.ops.core.operands import common_dtype, float_dtype, require_choice
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import broadcast_shape, in_float32, require

elementwise = operator(shape=broadcast_shape, dtype=common_dtype, symbolic=True)


@elementwise
def Add(a: Array, b: Array) -> Array:
    return a + b


@elementwise
def Sub(a: Array, b: Array) -> Array:
    return a - b


@elementwise
def Mul(a: Array, b: Array) -> Array:
    return a * b


@elementwise
def Div(a: Array, b: Array) -> Array:
    """Integer quotients are rounded towards zero."""
    if object in (a.dtype, b.dtype):
        return np.frompyfunc(_divide_sizes, 2, 1)(a, b)
    if a.dtype.kind not in "iu":
        return a / b
    _require_divisor(a, b)
    return (a - np.fmod(a, b)) // b


def _divide_sizes(a: Any, b: Any) -> Any:
    return -(-a // b) if is_known(a, b) and a * b < 0 else a // b


def _require_divisor(a: Array, b: Array) -> None:
    if b.dtype.kind in "iu" and a.size and not b.all():
        raise ZeroDivisionError("an integer is divided by zero")


@elementwise
@in_float32
def Mod(a: Array, b: Array, *, fmod: int = 0) -> Array:
    """The remainder has the sign of `b`, or with `fmod` that of `a`."""
    require_choice(fmod, (0, 1), "fmod")
    _require_divisor(a, b)
    return np.fmod(a, b) if fmod else np.mod(a, b)


def _power_dtype(x: TensorType, exponent: TensorType) -> np.dtype | None:
    require(exponent.dtype is None or exponent.dtype.kind != "c", "the exponent must be a real number")
    return x.dtype


@operator(shape=broadcast_shape, dtype=_power_dtype)
@in_float32
def Pow(x: Array, exponent: Array) -> Array:
    """The result has the base's type, whatever the exponent's."""
    if x.dtype.kind in "iu" and exponent.dtype.kind in "iu":
        power = x ** np.abs(exponent).astype(x.dtype)
        return np.where((exponent < 0) & (np.abs(x) != 1), 0, power)  # a fraction, rounded towards zero
    if x.dtype.kind == "f" and exponent.size == 1:
        exponent = exponent.astype(x.dtype)  # spares the usual squares and cubes a detour through float64
    return np.power(x, exponent).astype(x.dtype, copy=False)


def _variadic(extra_passes: int = 0, dtype: Any = common_dtype) -> Callable[..., Any]:
    def cost(y: TensorType, *operands: TensorType) -> Cost:
        return Cost(other=y.size * (len(operands) - 1 + extra_passes))

    return operator(shape=broadcast_shape, dtype=dtype, cost=cost)


@_variadic()
@in_float32
def Sum(first: Array, *others: Array) -> Array:
    return reduce(np.add, others, first)


@_variadic(extra_passes=1, dtype=float_dtype)
@in_float32
def Mean(first: Array, *others: Array) -> Array:
    return reduce(np.add, others, first) / (1 + len(others))


@_variadic()
def Max(first: Array, *others: Array) -> Array:
    return reduce(np.maximum, others, first)


@_variadic()
def Min(first: Array, *others: Array) -> Array:
    return reduce(np.minimum, others, first)
