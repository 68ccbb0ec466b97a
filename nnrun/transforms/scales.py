"""Rules that fold per-channel scales and shifts, BatchNorm among them, into the weights before them."""

from typing import Any

import numpy as np

from nnrun.graph import Array, Node, Value
from nnrun.ops import Emitter
from nnrun.transforms.rewrite import rule


def per_channel(constant: Value, x: Value, axis: int) -> Array | None:
    """The constant as one number for each index of `x` along `axis`, if it broadcasts in just that way."""
    shape, dims = constant.tensor.shape, x.tensor.dims
    if constant.weights is None or x.tensor.dtype != np.float32 or not dims or len(shape) > len(dims):
        return None
    channels, aligned = dims[axis], (1,) * (len(dims) - len(shape)) + shape
    if not isinstance(channels, int) or not constant.weights.size == aligned[axis] in (1, channels):
        return None
    return np.broadcast_to(constant.weights.array().ravel(), channels)


@rule("BatchNormalization(x, const(scale), const(bias), const(mean), const(variance))")
def batch_norm_as_scale(g: Emitter, node: Node, x: Value, **statistics: Any) -> Value | None:
    if node.attributes["training_mode"] or x.tensor.dtype != np.float32 or node.outputs[0].tensor.dims is None:
        return None
    shape = (-1, *[1] * (x.tensor.ndim - 2))
    scale, bias, mean, variance = (v.weights.array().astype(float).reshape(shape) for v in statistics.values())
    with np.errstate(all="ignore"):
        factor = scale / np.sqrt(variance + node.attributes["epsilon"])
        return g.Add(g.Mul(x, g.like(x, factor)), g.like(x, bias - mean * factor))


@rule("(Mul | Div)(y := (Conv | ConvTranspose)(x, const(w), _), const(factor))")
def scale_into_conv(g: Emitter, node: Node, y: Any, x: Value, w: Value, factor: Value) -> list[Value] | None:
    conv, factors = y.producer, per_channel(factor, y, 1)
    axis = int(conv.op == "ConvTranspose")  # of the weights, along which the filters lie
    if factors is None or not np.isfinite(factors).all() or not factors.all() or w.tensor.shape[axis] != len(factors):
        return None
    scaled = getattr(g, node.op)
    filters = scaled(w, factors.reshape(-1, *[1] * (w.tensor.ndim - 1 - axis)))
    return g.emit(conv.op, [x, filters, *(scaled(old, factors) for old in conv.operands[2:])], conv.attributes)


@rule("(Add | Sub)(y := (Conv | ConvTranspose)(x, w, _), const(shift))")
def shift_into_conv(g: Emitter, node: Node, y: Any, x: Value, w: Value, shift: Value) -> list[Value] | None:
    shifts = per_channel(shift, y, 1)
    if shifts is None:
        return None
    conv = y.producer
    bias = conv.inputs[2] if len(conv.inputs) > 2 else np.zeros_like(shifts)
    return g.emit(conv.op, [x, w, getattr(g, node.op)(bias, shifts)], conv.attributes)


SCALES = [batch_norm_as_scale, scale_into_conv, shift_into_conv]
