"""Rearrangements that keep a tensor's rank: pixel blocks, triangles and reversed sequences."""

from typing import Any

import numpy as np

from nnrun.graph import Array, Shape, differ
from nnrun.ops.core.operands import (
    Operand,
    equal_shapes,
    has_rank,
    require_choice,
    require_data,
    require_scalar,
    scalar,
)
from nnrun.ops.core.registry import free, operator
from nnrun.ops.core.rules import require
from nnrun.ops.tensor.slicing import zero


def _picture_sizes(x: Operand, blocksize: int, mode: str) -> tuple[Any, ...]:
    require_choice(mode, ("DCR", "CRD"), "mode")
    require(blocksize > 0, "the block size must be positive")
    require(x.ndim == 4, "the input must have four dimensions: batch, channels, height and width")
    return x.shape


@operator(cost=free)
def DepthToSpace(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    """Along the channels, the position in a block varies slowest for DCR, and fastest for CRD."""
    shape = depth_to_space_shape(x, blocksize=blocksize, mode=mode)
    (n, _, h, w), c, b = x.shape, shape[1], blocksize
    if mode == "DCR":
        return x.reshape(n, b, b, c, h, w).transpose(0, 3, 4, 1, 5, 2).reshape(shape)
    return x.reshape(n, c, b, b, h, w).transpose(0, 1, 4, 2, 5, 3).reshape(shape)


@DepthToSpace.shape
def depth_to_space_shape(x: Operand, *, blocksize: int, mode: str) -> tuple[Any, ...]:
    n, c, h, w = _picture_sizes(x, blocksize, mode)
    require(not differ(c % blocksize**2, 0), f"{c} channels cannot fill blocks of {blocksize}x{blocksize}")
    return (n, c // blocksize**2, h * blocksize, w * blocksize)


@operator(cost=free)
def SpaceToDepth(x: Array, *, blocksize: int, mode: str = "DCR") -> Array:
    n, _, h, w = shape = space_to_depth_shape(x, blocksize=blocksize, mode=mode)
    blocks = x.reshape(n, x.shape[1], h, blocksize, w, blocksize)
    return blocks.transpose((0, 3, 5, 1, 2, 4) if mode == "DCR" else (0, 1, 3, 5, 2, 4)).reshape(shape)


@SpaceToDepth.shape
def space_to_depth_shape(x: Operand, *, blocksize: int, mode: str) -> tuple[Any, ...]:
    n, c, h, w = _picture_sizes(x, blocksize, mode)
    whole = not differ(h % blocksize, 0) and not differ(w % blocksize, 0)
    require(whole, f"{h}x{w} pixels cannot be cut into blocks of {blocksize}x{blocksize}")
    return (n, c * blocksize**2, h // blocksize, w // blocksize)


@operator(cost=free)
def Trilu(x: Array, k: Array | None = None, *, upper: int = 1) -> Array:
    rows, columns = trilu_shape(x, k)[-2:]
    diagonal, limit = np.arange(columns) - np.arange(rows)[:, None], 0 if k is None else scalar(k, "k")
    return np.where(diagonal >= limit if upper else diagonal <= limit, x, zero(x.dtype))


@Trilu.shape
def trilu_shape(x: Operand, k: Operand | None = None, **_: Any) -> tuple[Any, ...]:
    require_scalar(k, "k")
    require(x.ndim >= 2, "the input must hold matrices")
    return x.shape


@operator(cost=free)
def ReverseSequence(x: Array, lengths: Array, *, batch_axis: int = 1, time_axis: int = 0) -> Array:
    reverse_sequence_shape(x, lengths, batch_axis=batch_axis, time_axis=time_axis)
    time, ends = np.arange(x.shape[time_axis]), lengths[:, None]
    require_data((ends >= 0) & (ends <= len(time)), f"the lengths must lie between 0 and {len(time)}")
    source = np.where(time < ends, ends - 1 - time, time)
    return x.swapaxes(0, batch_axis)[np.arange(len(ends))[:, None], source].swapaxes(0, batch_axis)


@ReverseSequence.shape
def reverse_sequence_shape(x: Operand, lengths: Operand, *, batch_axis: int, time_axis: int) -> Shape:
    require({batch_axis, time_axis} == {0, 1} and x.ndim >= 2, "the batch and the time must be the first two axes")
    if has_rank(lengths):
        equal_shapes(lengths.shape, (x.shape[batch_axis],), "the numbers of lengths and sequences")
    return x.shape
