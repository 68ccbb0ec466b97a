"""Matrix products and determinants."""

from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Shape, TensorType
from nnrun.ops.core.operands import (
    Operand,
    common_dtype,
    equal_shapes,
    float_dtype,
    has_rank,
    require_data,
    require_stretches,
)
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, broadcast, in_float32, require


@operator(dtype=common_dtype)
@in_float32
def MatMul(a: Array, b: Array) -> Array:
    return np.matmul(a, b)


@MatMul.shape
def matmul_shape(a: Operand, b: Operand) -> Shape:
    require(a.ndim > 0 and b.ndim > 0, "a scalar has no matrix product")
    agree(a.shape[-1], b.shape[-min(b.ndim, 2)], "the first operand's columns and the second's rows")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    return (*broadcast(a.shape[:-2], b.shape[:-2]), *a.shape[-2:-1], *columns)


@MatMul.cost
def matmul_cost(y: TensorType, a: TensorType, *_: Any) -> Cost:
    return Cost(y.size * a.shape[-1])


@operator(dtype=common_dtype)
@in_float32
def Gemm(
    a: Array,
    b: Array,
    c: Array | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    """`a` may have any rank from 1: each of its rows is multiplied by the matrix `b`."""
    gemm_shape(a, b, c, transA=transA, transB=transB)
    y = np.matmul(a.mT if transA and a.ndim > 1 else a, b.T if transB else b)
    y = y if alpha == 1 else alpha * y
    if c is not None and beta != 0:
        y = y + (c if beta == 1 else beta * c)
    return y.astype(a.dtype, copy=False)


@Gemm.shape
def gemm_shape(a: Operand, b: Operand, c: Operand | None = None, *, transA: int, transB: int, **_: Any) -> Shape:
    require(a.ndim > 0 and b.ndim == 2, "the first operand must have at least one dimension, and the second two")
    *rows, inner = _transposed(a.shape, transA)
    depth, columns = _transposed(b.shape, transB)
    agree(inner, depth, "the first operand's columns and the second's rows")
    if c is not None and has_rank(c):
        require_stretches(c.shape, (*rows, columns), "the bias")
    return (*rows, columns)


@Gemm.cost
def gemm_cost(y: TensorType, a: TensorType, b: TensorType, c: TensorType | None = None, **flags: Any) -> Cost:
    return Cost(y.size * _transposed(b.shape, flags["transB"])[0], 0 if c is None else y.size)


def _transposed(shape: Shape, swap: int) -> Shape:
    return shape[:-2] + shape[-2:][::-1] if swap else shape


@operator(dtype=float_dtype, cost=lambda y, x: Cost(x.size * x.shape[-1] // 3))
@in_float32
def Det(x: Array) -> Array:
    return np.linalg.det(x)


@Det.shape
def det_shape(x: TensorType) -> Shape:
    require(x.ndim >= 2, "the input must hold matrices")
    agree(x.shape[-2], x.shape[-1], "the numbers of rows and columns")
    return x.shape[:-2]


@operator(dtype=lambda x, w, groups, bias=None, **_: common_dtype(x, w, bias))
@in_float32
def GroupedMatMul(x: Array, w: Array, groups: Array, bias: Array | None = None, *, transB: int = 0) -> Array:
    """Each row of `x` times each of the matrices that `groups` selects for it, as in a mixture of experts."""
    y = np.empty(grouped_matmul_shape(x, w, groups, bias, transB=transB), x.dtype)
    for group in np.unique(groups):
        require_data(0 <= group < len(w), f"there is no group {group} among {len(w)}")
        rows, slots = np.nonzero(groups == group)
        y[rows, slots] = Gemm(x[rows], w[group], None if bias is None else bias[group], transB=transB)
    return y


@GroupedMatMul.shape
def grouped_matmul_shape(
    x: Operand, w: Operand, groups: Operand, bias: Operand | None = None, *, transB: int
) -> tuple[Any, ...]:
    require((x.ndim, w.ndim, groups.ndim) == (2, 3, 2), "the input, weights and indices must have ranks 2, 3 and 2")
    count, depth, columns = _transposed(w.shape, transB)
    agree(x.shape[1], depth, "the input's columns and the weights' rows")
    if bias is not None and has_rank(bias):
        equal_shapes(bias.shape, (count, columns), "the bias's shape and groups by columns")
    return (agree(x.shape[0], groups.shape[0], "the rows of the input and the indices"), groups.shape[1], columns)


@GroupedMatMul.cost
def grouped_matmul_cost(
    y: TensorType, x: TensorType, w: TensorType, groups: TensorType, bias: TensorType | None = None, **_: Any
) -> Cost:
    return Cost(y.size * x.shape[-1], 0 if bias is None else y.size)
