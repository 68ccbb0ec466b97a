"""Matrix products and attention."""

import numpy as np

from nnrun.graph import Value, is_float, is_known
from nnrun.importers.ir.operands import INT64, cast, column, count_up, joined, moved, part, positions, scalar, size_of
from nnrun.importers.ir.table import converts
from nnrun.ops import Emitter


def _transposed(g: Emitter, x: Value) -> Value:
    return x if x.tensor.ndim < 2 else moved(g, x, -1, -2)


@converts("MatMul")
def matmul(g: Emitter, a: Value, b: Value, *, transpose_a: bool = False, transpose_b: bool = False) -> Value:
    ranks = [len(x.tensor.dims or ()) for x in (a, b)]
    if (transpose_a or transpose_b) and ranks == [2, 2] and is_float(a.tensor.dtype):
        return g.Gemm(a, b, transA=int(transpose_a), transB=int(transpose_b))
    return g.MatMul(_transposed(g, a) if transpose_a else a, _transposed(g, b) if transpose_b else b)


@converts("Einsum")
def einsum(g: Emitter, *operands: Value, equation: str) -> Value:
    return g.Einsum(*operands, equation=equation)


@converts("ScaledDotProductAttention")
def attention(
    g: Emitter,
    query: Value,
    key: Value,
    value: Value,
    mask: Value | None = None,
    scale: Value | None = None,
    sink: Value | None = None,
    *,
    causal: bool = False,
) -> Value:
    depth = query.tensor.shape[-1]
    if scale is None and is_known(depth):
        scale = g.like(query, depth**-0.5)
    scale = scale or g.Reciprocal(g.Sqrt(g.CastLike(size_of(g, query, -1), query)))
    scores = g.Mul(g.MatMul(query, _transposed(g, key)), scalar(g, scale))
    if causal:
        mask = g.GreaterOrEqual(column(g, positions(g, query, -2)), positions(g, key, -2))
    if mask is not None and mask.tensor.dims != ():  # a scalar only holds the mask's place
        is_boolean = mask.tensor.dtype == np.bool_
        scores = g.Add(scores, g.Where(mask, g.like(query, 0), g.like(query, -np.inf)) if is_boolean else mask)
    if sink is None:
        return g.MatMul(g.Softmax(scores, axis=-1), value)
    sink = g.Expand(sink, joined(g, g.Shape(scores, end=-1), [1]))  # one more key, which has no value
    return g.MatMul(part(g, g.Softmax(g.Concat(scores, sink, axis=-1), axis=-1), 0, -1), value)


@converts("Eye")
def eye(
    g: Emitter, rows: Value, columns: Value, diagonal: Value, batch: Value | None = None, *, output_type: np.dtype
) -> Value:
    y = g.Equal(g.Add(column(g, count_up(g, rows)), scalar(g, diagonal, INT64)), count_up(g, columns))
    return cast(g, g.Expand(y, joined(g, batch, [1, 1])) if batch else y, output_type)
