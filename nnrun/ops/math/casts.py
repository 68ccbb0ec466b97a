"""Conversions between element types."""

from typing import Any

import numpy as np

from nnrun.graph import STRING, Array, TensorType, dtype_name, is_float
from nnrun.ops.core.operands import require_choice
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import require, same_shape


def is_narrow(dtype: np.dtype) -> bool:
    """Whether it is one of ml_dtypes' types."""
    return dtype.type.__module__ != "numpy"


def limits(dtype: np.dtype) -> Any:
    """The `finfo` or `iinfo` of any numeric type."""
    if not is_narrow(dtype):
        return np.finfo(dtype) if is_float(dtype) else np.iinfo(dtype)
    import ml_dtypes

    return ml_dtypes.finfo(dtype) if is_float(dtype) else ml_dtypes.iinfo(dtype)


def widened(x: Array) -> Array:
    """The same numbers in one of NumPy's own types."""
    return x.astype(np.float32 if is_float(x.dtype) else np.int8) if is_narrow(x.dtype) else x


@operator()
def Cast(x: Array, *, to: np.dtype, saturate: int = 1, round_mode: str = "up") -> Array:
    to = np.dtype(to)
    if x.dtype == to:
        return x
    x = _parsed(x, to) if x.dtype == STRING else widened(x)
    if to == STRING:
        return _printed(x)
    if not (is_narrow(to) and is_float(to)):
        return x.astype(to, copy=False)
    if to.name == "float8_e8m0fnu":
        return _power_of_two(x.astype(np.float64), saturate, round_mode).view(to)
    x = _rounded_to_odd(x)
    if saturate and to.name.startswith("float8"):
        x = np.clip(x, -float(limits(to).max), float(limits(to).max))
    return x.astype(to)


@Cast.types
def cast_type(x: TensorType, *, to: np.dtype | None, **_: Any) -> TensorType:
    to = None if to is None else np.dtype(to)
    keeps_sizes = not x.is_constant and to is not None and to in (np.int32, np.int64)
    return TensorType(to, x.dims, x.contents if keeps_sizes else None)


@operator()
def CastLike(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    return Cast(x, to=like.dtype, saturate=saturate, round_mode=round_mode)


@CastLike.types
def cast_like_type(x: TensorType, like: TensorType, **_: Any) -> TensorType:
    return cast_type(x, to=like.dtype)


def _parsed(texts: Array, to: np.dtype) -> Array:
    if to.kind not in "iu":
        return np.array([float(text) for text in texts.flat]).reshape(texts.shape)
    # Not through float where it can be helped, which would round the long ones.
    numbers = [int(text) if text.strip().lstrip("+-").isdigit() else int(float(text)) for text in texts.flat]
    return np.array([number % 2**64 for number in numbers], np.uint64).reshape(texts.shape)


def _printed(x: Array) -> Array:
    def text(number: Any) -> str:
        if x.dtype.kind != "f":
            return str(int(number))
        plain = np.format_float_positional(number, trim="-")
        return {"nan": "NaN", "inf": "INF", "-inf": "-INF"}.get(plain, plain)

    return np.array([text(number) for number in x.flat], STRING).reshape(x.shape)


def _rounded_to_odd(x: Array) -> Array:
    """As float32, with the last bit set where that is inexact, so that a second rounding cannot meet a false tie."""
    single = x.astype(np.float32, copy=False)
    if np.can_cast(x.dtype, np.float32):
        return single
    false_even = (single != x) & (single.view(np.uint32) % 2 == 0)
    return np.where(false_even, np.nextafter(single, np.where(x > single, np.inf, -np.inf).astype(np.float32)), single)


def _power_of_two(x: Array, saturate: int, round_mode: str) -> Array:
    """The bytes of float8_e8m0fnu, which are an exponent plus 127, or 255 for NaN."""
    thresholds = {"up": np.nextafter(0.5, 1), "nearest": 0.75, "down": 1}
    require_choice(round_mode, thresholds, "round_mode")
    x = np.abs(x)
    inside = np.clip(x, 2.0**-127, 2.0**127)
    fraction, exponent = np.frexp(inside)  # the fraction is in [0.5, 1)
    code = exponent + 126 + (fraction >= thresholds[round_mode])
    return np.where(np.isnan(x) if saturate else x != inside, 255, code).astype(np.uint8)


def bitcast_dtype(x: Any, *, to: np.dtype) -> np.dtype:
    def bits(dtype: np.dtype) -> int:
        return limits(dtype).bits if is_narrow(dtype) else 8 * dtype.itemsize

    to = np.dtype(to)
    if x.dtype is not None:
        fits = STRING not in (x.dtype, to) and bits(x.dtype) == bits(to)
        require(fits, f"the bits of {dtype_name(x.dtype)} cannot be read as {dtype_name(to)}")
    return to


@operator(shape=same_shape, dtype=bitcast_dtype)
def BitCast(x: Array, *, to: np.dtype) -> Array:
    return x.view(bitcast_dtype(x, to=to))
