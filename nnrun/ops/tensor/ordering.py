"""Operators that rank, sort or pick out elements."""

from typing import Any

import numpy as np

from nnrun.graph import STRING, Array, Dim, Shape, TensorType, is_known
from nnrun.ops.core.operands import Operand, has_rank, resized, scalar
from nnrun.ops.core.registry import free, operator
from nnrun.ops.core.rules import normal_axis, require
from nnrun.ops.math.casts import widened
from nnrun.ops.math.reductions import per_input_element


def arg_shape(x: Operand, *, axis: int, keepdims: int, **_: Any) -> Shape:
    require(x.shape[normal_axis(axis, x.ndim)] != 0, "an empty axis has no extreme element")
    return resized(x.shape, axis, *([1] if keepdims else []))


def _arg_extreme(name: str, find: Any) -> None:
    @operator(name, shape=arg_shape, dtype=np.int64, cost=per_input_element)
    def reference(x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
        index = find(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - index if select_last_index else index


_arg_extreme("ArgMax", np.argmax)
_arg_extreme("ArgMin", np.argmin)


@operator(dtype=[None, np.int64], cost=per_input_element)
def TopK(x: Array, k: Array, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[Array, Array]:
    """Always sorted. Of equal elements the earlier comes first, and NaN counts as the largest."""
    count = top_k_shape(x, k, axis=axis)[axis]
    keys = np.moveaxis(widened(x), axis, -1)
    if largest:  # sorting the reversed row keeps ties in order, where negating would fail on unsigned types
        order = x.shape[axis] - 1 - np.argsort(keys[..., ::-1], kind="stable")[..., ::-1][..., :count]
    else:
        order = np.argsort(keys, kind="stable")[..., :count]
    order = np.moveaxis(order, -1, axis)
    return np.take_along_axis(x, order, axis), order


@TopK.shape
def top_k_shape(x: Operand, k: Operand, *, axis: int, **_: Any) -> Shape:
    count, size = scalar(k, "k"), x.shape[normal_axis(axis, x.ndim)]
    require(not is_known(count, size) or 0 <= count <= size, f"k is {count}, but the axis has {size} elements")
    return resized(x.shape, axis, count)


@operator(dtype=[None, np.int64, np.int64, np.int64], cost=per_input_element)
def Unique(x: Array, *, axis: int | None = None, sorted: int = 1) -> tuple[Array, Array, Array, Array]:
    """The distinct elements or slices, where each is first met, which one each input is, and how often each occurs."""
    x, axis = (x.ravel(), 0) if axis is None else (x, normal_axis(axis, x.ndim))
    keys = x.astype(str) if x.dtype == STRING else widened(x)
    _, first, inverse, counts = np.unique(keys, True, True, True, axis if x.ndim > 1 else None)
    if not sorted:
        order = np.argsort(first)
        first, inverse, counts = first[order], np.argsort(order)[inverse], counts[order]
    return x.take(first, axis), first, inverse.ravel(), counts


@Unique.shape
def unique_shape(x: TensorType, *, axis: int | None, **_: Any) -> list[Shape]:
    count = Dim()
    if axis is None:
        return [(count,), (count,), (x.size,), (count,)]
    return [resized(x.shape, axis, count), (count,), (x.shape[axis],), (count,)]


@operator(dtype=np.int64, cost=per_input_element)
def NonZero(x: Array) -> Array:
    return np.argwhere(widened(x)).T


@NonZero.shape
def non_zero_shape(x: TensorType) -> Shape:
    return (x.ndim if has_rank(x) else Dim(), int(np.count_nonzero(x.array())) if x.is_constant else Dim())


@operator(cost=free)
def Compress(x: Array, condition: Array, *, axis: int | None = None) -> Array:
    return np.compress(condition, x, axis)


@Compress.shape
def compress_shape(x: TensorType, condition: TensorType, *, axis: int | None) -> Shape:
    require(not has_rank(condition) or condition.ndim == 1, "the condition must be a vector")
    count = int(np.count_nonzero(condition.array())) if condition.is_constant else Dim()
    return (count,) if axis is None else resized(x.shape, axis, count)
