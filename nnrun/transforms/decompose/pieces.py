"""Small runs of operators that decompositions and exporters share. Those that need to know a type raise Unknown."""

from typing import Any

import numpy as np

from nnrun.graph import Unknown, Value, is_known
from nnrun.ops import Emitter, cast

#: As the end of a slice.
END = np.iinfo(np.int64).max


def dtype_of(x: Value) -> np.dtype:
    if x.tensor.dtype is None:
        raise Unknown
    return x.tensor.dtype


def widened(g: Emitter, x: Value) -> Value:
    """A narrow float as float32."""
    return cast(g, x, np.float64 if dtype_of(x) == np.float64 else np.float32)


def size_of(g: Emitter, x: Value, axis: int) -> Value:
    """As a vector of one element, which is a constant where the size is known."""
    dims = x.tensor.dims
    return g.constant([dims[axis]]) if dims and is_known(dims[axis]) else g.Gather(g.Shape(x), [axis])


def extent(g: Emitter, x: Value, axis: int) -> Value:
    """The size of one axis as a scalar, which follows `x` if the exported model is resized."""
    return g.Gather(g.Shape(x), axis)


def vector(g: Emitter, *sizes: Value | int) -> Value:
    return g.Concat(*(size if isinstance(size, Value) else [size] for size in sizes), axis=0)


def count_to(g: Emitter, size: Value) -> Value:
    return g.Range(0, g.Squeeze(size, [0]), 1)


def part(g: Emitter, x: Value, start: Value | int, stop: Value | int, axis: int = -1) -> Value:
    return g.Slice(x, *(bound if isinstance(bound, Value) else [bound] for bound in (start, stop)), [axis])


def filled(g: Emitter, shape: Value, number: float, dtype: Any = np.float32) -> Value:
    return g.Expand(g.constant(number, dtype), shape)


def flipped(g: Emitter, x: Value, axis: int) -> Value:
    return g.Slice(x, [-1], [-END - 1], [axis], [-1])


def diagonals(g: Emitter, x: Value) -> Value:
    """For each cell of the last two axes, how far above the main diagonal it lies."""
    return g.Sub(g.Range(0, extent(g, x, -1), 1), g.Unsqueeze(g.Range(0, extent(g, x, -2), 1), [1]))
