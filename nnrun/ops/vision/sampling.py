"""Reading a tensor at positions that are themselves data."""

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Ints, Shape, TensorType, differ, is_float
from nnrun.ops.core.operands import require_choice
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, in_float32, require
from nnrun.ops.nn.convolution import conv_shape
from nnrun.ops.nn.windows import taps, windows
from nnrun.ops.vision.resizing import RADIUS, cubic_weights

#: Along one axis: the cell to read for each position, and its weight.
Tap = tuple[Array, Array]


def neighbours(at: Array, mode: str = "linear") -> list[Tap]:
    """The cells around each position. They may lie outside the tensor."""
    if mode == "nearest":
        return [(np.rint(at), np.ones_like(at))]
    cells = [np.floor(at) + step for step in range(1 - RADIUS[mode], 1 + RADIUS[mode])]
    return [(c, 1 - np.abs(c - at) if mode == "linear" else cubic_weights(np.abs(c - at), -0.75)) for c in cells]


def weighted_reads(x: Array, axes: Sequence[list[Tap]]) -> Iterator[Array]:
    """The terms that add up to an interpolation of `x`, which is taken to be zero outside.

    `x` is batch x channels x spatial axes, the taps are batch x positions, and each term batch x positions x channels.
    """
    items, channels_last = np.arange(len(x))[:, None], np.moveaxis(x, 1, -1)
    for corner in product(*axes):
        inside = np.all([(cells >= 0) & (cells < size) for (cells, _), size in zip(corner, x.shape[2:])], axis=0)
        values = channels_last[items, *(np.where(inside, cells, 0).astype(np.intp) for cells, _ in corner)]
        yield np.where(inside[..., None], values * math.prod(weights[..., None] for _, weights in corner), 0)


def _brought_inside(at: Array, size: int, padding_mode: str, align_corners: int) -> Array:
    if padding_mode == "reflection":
        start, length = (0, size - 1) if align_corners else (-0.5, size)
        at = start + length - np.abs((at - start) % (2 * length or 1) - length)
    return at if padding_mode == "zeros" else np.clip(at, 0, size - 1)


@operator(cost=lambda y, x, *_, mode, **__: Cost(y.size * (2 * RADIUS[mode]) ** (x.ndim - 2)))
@in_float32
def GridSample(
    x: Array, grid: Array, *, align_corners: int = 0, mode: str = "linear", padding_mode: str = "zeros"
) -> Array:
    points = grid.reshape(len(x), math.prod(grid.shape[1:-1]), x.ndim - 2)
    axes = []
    for size, unit in zip(x.shape[2:], np.moveaxis(points, 2, 0)[::-1]):  # the grid lists the last axis first
        at = (unit + 1) / 2 * (size - 1) if align_corners else ((unit + 1) * size - 1) / 2
        if mode == "cubic":  # pads each tap, where the other modes move the position
            axes.append([(_brought_inside(c, size, padding_mode, align_corners), w) for c, w in neighbours(at, mode)])
        else:
            axes.append(neighbours(_brought_inside(at, size, padding_mode, align_corners), mode))
    y: Any = sum(weighted_reads(x, axes))
    if not is_float(x.dtype) and x.dtype != bool:
        y = np.clip(y, np.iinfo(x.dtype).min, np.iinfo(x.dtype).max)
    return y.swapaxes(1, 2).reshape(*x.shape[:2], *grid.shape[1:-1]).astype(x.dtype, copy=False)


@GridSample.shape
def grid_sample_shape(x: TensorType, grid: TensorType, *, mode: str, padding_mode: str, **_: Any) -> Shape:
    require_choice(mode, RADIUS, "mode")
    require_choice(padding_mode, ("zeros", "border", "reflection"), "padding_mode")
    require(x.ndim == grid.ndim >= 3, "the input and the grid must have the same rank, of at least 3")
    agree(grid.shape[-1], x.ndim - 2, "the numbers of coordinates and spatial axes")
    return (agree(x.shape[0], grid.shape[0], "the batch sizes"), x.shape[1], *grid.shape[1:-1])


@operator(cost=lambda y, theta, *_, **__: Cost(y.size * theta.shape[2]))
@in_float32
def AffineGrid(theta: Array, size: Array, *, align_corners: int = 0) -> Array:
    units = [np.linspace(-1, 1, n) if align_corners else (2 * np.arange(n) + 1) / n - 1 for n in size[2:]]
    points = np.stack([*np.meshgrid(*units, indexing="ij")[::-1], np.ones(size[2:])], axis=-1)
    return np.einsum("nij,...j->n...i", theta, points.astype(theta.dtype))


@AffineGrid.shape
def affine_grid_shape(theta: TensorType, size: TensorType, **_: Any) -> Shape:
    sizes = size.sizes()[2:]
    fits = theta.ndim == 3 and not any(map(differ, theta.shape[1:], (len(sizes), len(sizes) + 1)))
    require(fits, f"each transformation must be a matrix of {len(sizes)}x{len(sizes) + 1}")
    return (theta.shape[0], *sizes, len(sizes))


@operator(cost=lambda y, x, w, *_, **__: Cost(y.size * math.prod(w.shape[1:])))
@in_float32
def DeformConv(
    x: Array,
    w: Array,
    offset: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    *,
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    offset_group: int = 1,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    axes = windows(x.shape[2:], w.shape[2:], strides=strides, dilations=dilations, pads=pads)
    batch, (filters, depth), counts = len(x), w.shape[:2], [axis.count for axis in axes]
    items, cells, points = batch * offset_group, math.prod(w.shape[2:]), math.prod(counts)
    # Channels that share their offsets are sampled together, as one item of a larger batch.
    x = x.reshape(items, x.shape[1] // offset_group, *x.shape[2:])
    offset, w = offset.reshape(items, cells, len(axes), points), w.reshape(group, filters // group, depth, cells)
    positions = np.indices(counts, x.dtype).reshape(len(axes), points)
    y = np.zeros((batch, group, filters // group, points), x.dtype)
    for k, (cell, _) in enumerate(taps(axes)):
        regular = [at * axis.stride + (c * axis.dilation - axis.before) for at, c, axis in zip(positions, cell, axes)]
        seen: Any = sum(weighted_reads(x, [neighbours(at + offset[:, k, a]) for a, at in enumerate(regular)]))
        if mask is not None:
            seen *= mask.reshape(items, cells, points, 1)[:, k]
        y += w[..., k] @ seen.swapaxes(1, 2).reshape(batch, group, depth, points)
    y = y.reshape(batch, filters, *counts)
    return y if bias is None else y + bias.reshape(filters, *[1] * len(axes))


@DeformConv.shape
def deform_conv_shape(
    x: TensorType, w: TensorType, offset: TensorType, bias: TensorType | None = None, *_: Any, **attributes: Any
) -> Shape:
    shape = conv_shape(x, w, bias, **attributes)
    expected = (shape[0], attributes["offset_group"] * math.prod(w.shape[2:]) * (x.ndim - 2), *shape[2:])
    require(not any(map(differ, offset.dims or (), expected)), f"the offsets must have the shape {list(expected)}")
    return shape
