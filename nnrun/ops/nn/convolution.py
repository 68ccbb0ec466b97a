"""Convolution."""

import math
from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Ints, Shape, TensorType, differ
from nnrun.ops.core.operands import unknown_sizes
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, in_float32, require
from nnrun.ops.nn.windows import padded, taps, windows


@operator()
@in_float32
def Conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    axes = windows(x.shape[2:], w.shape[2:], strides=strides, dilations=dilations, pads=pads, auto_pad=auto_pad)
    batch, (filters, depth), counts = len(x), w.shape[:2], [axis.count for axis in axes]
    x, w = padded(x, axes), w.reshape(group, filters // group, *w.shape[1:])
    by_cell = np.moveaxis(w, (0, 1, 2), (-3, -2, -1))
    y = np.zeros((batch, group, filters // group, math.prod(counts)), x.dtype)
    multiply = np.multiply if depth == 1 else np.matmul  # the same product, but far quicker for depthwise filters
    for cell, index in taps(axes):
        y += multiply(np.ascontiguousarray(by_cell[cell]), x[index].reshape(batch, group, depth, y.shape[-1]))
    y = y.reshape(batch, filters, *counts)
    return y if bias is None else y + bias.reshape(filters, *[1] * len(axes))


@Conv.shape
def conv_shape(
    x: TensorType, w: TensorType, bias: TensorType | None = None, *, group: int, kernel_shape: Any, **geometry: Any
) -> Shape:
    x = x if x.dims is not None else TensorType(x.dtype, unknown_sizes(w.ndim))
    require(x.ndim == w.ndim >= 3, "the input and the weights must have the same rank, of at least 3")
    filters = w.shape[0]
    require(group > 0 and not differ(filters % group, 0), f"{filters} filters cannot form {group} groups")
    agree(x.shape[1], w.shape[1] * group, "the input's channels and those that the weights expect")
    if bias is not None and bias.dims is not None:
        agree(bias.size, filters, "the numbers of biases and filters")
    for stated, actual in zip(kernel_shape or (), w.shape[2:]):
        agree(stated, actual, "kernel_shape and the weights' size")
    return (x.shape[0], filters, *(axis.count for axis in windows(x.shape[2:], w.shape[2:], **geometry)))


@Conv.cost
def conv_cost(y: TensorType, x: TensorType, w: TensorType, bias: TensorType | None = None, **_: Any) -> Cost:
    return Cost(y.size * math.prod(w.shape[1:]), 0 if bias is None else y.size)
