"""Reading elements by index. Negative indices count from the end, and those out of range are errors."""

from typing import Any

import numpy as np

from nnrun.graph import Array, Shape, is_known
from nnrun.ops.core.operands import Operand, equal_shapes, resized
from nnrun.ops.core.registry import free, operator
from nnrun.ops.core.rules import require


def require_indices(indices: Operand) -> None:
    require(indices.dtype is None or indices.dtype.kind in "iu", "the indices must be integers")


@operator(cost=free, symbolic=True)
def Gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x.take(indices.ravel(), axis).reshape(gather_shape(x, indices, axis=axis))


@Gather.shape
def gather_shape(x: Operand, indices: Operand, *, axis: int) -> Shape:
    require_indices(indices)
    return resized(x.shape, axis, *indices.shape)


def element_index(x: Array, indices: Array, axis: int) -> tuple[Array, ...]:
    """The NumPy index that goes to `indices` along one axis, and stays in place along the others."""
    elements_shape(x, indices, axis=axis)
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return tuple(index)


def elements_shape(x: Operand, indices: Operand, *, axis: int) -> Shape:
    require_indices(indices)
    require(x.ndim == indices.ndim, "the data and the indices must have the same rank")
    sizes: Any = zip(resized(indices.shape, axis), resized(x.shape, axis))
    fits = all(not is_known(used, size) or used <= size for used, size in sizes)
    require(fits, f"apart from axis {axis}, the indices cannot be larger than the data")
    return indices.shape


@operator(shape=elements_shape, cost=free)
def GatherElements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    return x[element_index(x, indices, axis)]


@operator(cost=free)
def GatherND(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    shape = gather_nd_shape(x, indices, batch_dims=batch_dims)
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return x[*batches, *np.moveaxis(indices[None], -1, 0)].reshape(shape)


@GatherND.shape
def gather_nd_shape(x: Operand, indices: Operand, *, batch_dims: int) -> tuple[Any, ...]:
    require_indices(indices)
    require(0 <= batch_dims < min(x.ndim, indices.ndim), "batch_dims must be less than both inputs' ranks")
    depth = int(indices.shape[-1])
    require(1 <= depth <= x.ndim - batch_dims, f"an index of {depth} numbers does not suit the data's rank")
    batch = equal_shapes(indices.shape[:batch_dims], x.shape[:batch_dims], "the batch sizes")
    return (*batch, *indices.shape[batch_dims:-1], *x.shape[batch_dims + depth :])
