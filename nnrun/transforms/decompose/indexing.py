"""Losses, grids, caches and other operators that come down to gathering and scattering."""

from typing import Any

import numpy as np

from nnrun.graph import Value
from nnrun.ops import Emitter, cast
from nnrun.transforms.decompose.pieces import END, dtype_of, extent
from nnrun.transforms.decompose.table import decomposition


@decomposition("NegativeLogLikelihoodLoss")
def likelihood_loss(
    g: Emitter, x: Value, labels: Value, weights: Any = None, *, ignore_index: int | None, reduction: str
) -> Value:
    labels = cast(g, labels, np.int64)
    counted = g.Equal(labels, labels) if ignore_index is None else g.Not(g.Equal(labels, ignore_index))
    labels = g.Where(counted, labels, 0)
    shares = g.Where(counted, g.like(x, 1) if weights is None else g.Gather(weights, labels), g.like(x, 0))
    chosen = g.Squeeze(g.GatherElements(x, g.Unsqueeze(labels, [1]), axis=1), [1])
    losses = g.Where(counted, g.Neg(g.Mul(chosen, shares)), 0.0)
    if reduction == "none":
        return losses
    total = g.ReduceSum(losses, keepdims=0)
    return g.Div(total, g.ReduceSum(shares, keepdims=0)) if reduction == "mean" else total


@decomposition("SoftmaxCrossEntropyLoss")
def cross_entropy_loss(g: Emitter, x: Value, *others: Value, **options: Any) -> list[Value]:
    logs = g.LogSoftmax(x, axis=1)
    return [g.NegativeLogLikelihoodLoss(logs, *others, **options), logs]


@decomposition("AffineGrid")
def affine_grid(g: Emitter, theta: Value, sizes: Value, *, align_corners: int) -> Value:
    rank, plane = int(sizes.tensor.size) - 2, g.Slice(sizes, [2], [5])
    points = [g.Expand(g.like(theta, 1), plane)]
    for axis in range(rank):
        size = cast(g, g.Gather(plane, axis), dtype_of(theta))
        gaps = g.Sub(size, 1.0)
        units = g.Sub(g.Mul(g.Range(0.0, size, 1.0), 2.0), g.Max(gaps, 1.0) if align_corners else gaps)
        units = g.Div(units, g.Max(gaps, 1.0) if align_corners else size)
        points.insert(0, g.Expand(g.Reshape(units, [-1] + [1] * (rank - 1 - axis)), plane))
    rows = g.Concat(*(g.Reshape(each, [-1, 1]) for each in points), axis=1)
    return g.Reshape(g.MatMul(rows, g.Transpose(theta, perm=(0, 2, 1))), g.Concat([0], plane, [rank], axis=0))


@decomposition("MaxUnpool")
def max_unpool(
    g: Emitter, x: Value, places: Value, sizes: Any = None, *, kernel_shape: Any, pads: Any, strides: Any
) -> Value:
    if sizes is None:
        steps = np.array(strides or [1] * len(kernel_shape))
        growth = kernel_shape - steps - np.reshape(pads or [0, 0], (2, -1)).sum(axis=0)
        sizes = g.Add(g.Mul(g.Shape(x), [1, 1, *steps]), [0, 0, *growth])
    zeros = g.Expand(g.like(x, 0), g.ReduceProd(sizes))
    return g.Reshape(g.ScatterElements(zeros, g.Reshape(places, [-1]), g.Reshape(x, [-1])), sizes)


@decomposition("TensorScatter")
def tensor_scatter(g: Emitter, cache: Value, update: Value, starts: Any = None, *, axis: int, mode: str) -> Value:
    rank = cache.tensor.ndim
    places = g.Reshape(g.Range(0, extent(g, update, axis), 1), [-1] + [1] * (rank - 1 - axis % rank))
    places = places if starts is None else g.Add(places, g.Reshape(starts, [-1] + [1] * (rank - 1)))
    places = g.Mod(places, extent(g, cache, axis)) if mode == "circular" else places
    return g.ScatterElements(cache, g.Expand(places, g.Shape(update)), update, axis=axis)


@decomposition("CausalConvWithState")
def causal_convolution(
    g: Emitter, x: Value, w: Value, bias: Any = None, past: Any = None, *, activation: str, dilation: int
) -> list[Value] | None:
    if (x.tensor.dims or ())[2:] == (0,):  # Conv takes no input that is shorter than its window
        return None
    channels, _, kernel = map(int, w.tensor.shape)
    samples = g.Pad(x, [0, 0, (kernel - 1) * dilation, 0, 0, 0]) if past is None else g.Concat(past, x, axis=2)
    y = g.Conv(samples, w, bias, group=channels, dilations=(dilation,))
    return [y if activation == "none" else g.Swish(y), g.Slice(samples, g.Shape(x, start=2), [END], [2])]


@decomposition("GroupedMatMul")
def grouped_product(g: Emitter, x: Value, w: Value, groups: Value, bias: Any = None, *, transB: int) -> Value:
    """Every row meets every matrix, which takes less memory than a copy of a matrix for each row."""
    products = g.MatMul(x, g.Transpose(w, perm=(0, 2, 1)) if transB else w)
    products = products if bias is None else g.Add(products, g.Unsqueeze(bias, [1]))
    return g.GatherND(g.Transpose(products, perm=(1, 0, 2)), g.Unsqueeze(groups, [2]), batch_dims=1)
