"""Where tensors lie. A layout is just a set of strides, so transposing, slicing and most reshaping move nothing."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array

Ints = tuple[int, ...]
FLOAT = 4


@dataclass(eq=False)
class Buffer:
    """Memory whose address is not known yet: a constant if it has `contents`, and otherwise part of the arena."""

    size: int
    contents: Callable[[], Array] | None = None
    #: Lies in the memory of the thread that uses it, and not in the arena.
    local: bool = False
    #: What Python is to see, if the floats stand for 8-bit integers.
    dtype: np.dtype | None = None
    #: The first and the last action that use it, and its place once all those are known.
    first: int = -1
    last: int = -1
    start: int = 0


class View(NamedTuple):
    """A float32 tensor in a buffer. The offset and the strides are in bytes."""

    buffer: Buffer
    #: In a chain, this may be an array with an offset for each task.
    offset: Any
    shape: Ints
    strides: Ints

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> Ints:
        """The axes from the outermost in memory to the innermost."""
        return tuple(sorted(range(len(self.shape)), key=lambda axis: (self.shape[axis] > 1, -self.strides[axis])))

    @property
    def layout(self) -> str:
        if len(merged_axes(self.shape, self.strides)) <= 1:
            return "plain"
        return "channels-last" if len(self.shape) > 2 and self.shape[1] > 1 and self.is_dense_along(1) else "strided"

    def is_dense_along(self, axis: int) -> bool:
        return self.shape[axis] == 1 or self.strides[axis] == FLOAT

    def moved(self, offset: Any) -> "View":
        return View(self.buffer, self.offset + offset, self.shape, self.strides)

    def transposed(self, axes: Sequence[int]) -> "View":
        shape, strides = tuple(map(self.shape.__getitem__, axes)), tuple(map(self.strides.__getitem__, axes))
        return View(self.buffer, self.offset, shape, strides)

    def sliced(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step
        return View(self.buffer, self.offset + start * self.strides[axis], tuple(shape), tuple(strides))

    def broadcast(self, shape: Ints) -> "View":
        strides = [stride if size > 1 else 0 for size, stride in zip(self.shape, self.strides)]
        return View(self.buffer, self.offset, shape, (0,) * (len(shape) - len(strides)) + tuple(strides))

    def reshaped(self, shape: Ints) -> "View | None":
        """None if the elements would have to move."""
        if shape == self.shape:
            return self
        # From the innermost outwards, each new axis must take its cells from what is left of one evenly spaced run.
        runs, strides = merged_axes(self.shape, self.strides), []
        left, stride = 1, FLOAT
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop(0)
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return View(self.buffer, self.offset, shape, tuple(reversed(strides)))


def new_view(shape: Ints, order: Sequence[int] | None = None) -> View:
    """A tensor with a buffer of its own. `order` lists its axes from the outermost to the innermost."""
    return View(Buffer(math.prod(shape) * FLOAT), 0, shape, dense_strides(shape, order))


def with_shape(view: View, shape: Ints) -> View:
    """For reshapes that any strides allow: adding axes of size 1, and splitting one."""
    result = view.reshaped(shape)
    assert result is not None
    return result


def dense_strides(shape: Ints, order: Sequence[int] | None = None) -> Ints:
    strides, stride = [0] * len(shape), FLOAT
    for axis in reversed(range(len(shape)) if order is None else order):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


def ending_with(axis: int, rank: int) -> Ints:
    """The order that has this axis innermost. For axis 1, that is channels-last."""
    return (*(other for other in range(rank) if other != axis % rank), axis % rank)


def merged_axes(shape: Sequence[int], *strides: Sequence[int]) -> list[list[int]]:
    """The fewest axes that walk all operands in the same order, innermost first: a size, and each one's stride."""
    axes: list[list[int]] = []
    for size, *steps in reversed(list(zip(shape, *strides, strict=True))):
        if size == 1:
            continue
        if axes and steps == [axes[-1][0] * step for step in axes[-1][1:]]:
            axes[-1][0] *= size
        else:
            axes.append([size, *steps])
    return axes


class LoopNest(Ints):
    """Merged axes as `kernels.loops` describes them. Unlike a call's other tuples, it holds nothing but integers."""


def loop_nest(*shape_and_strides: Sequence[int]) -> LoopNest:
    return _loop_nest(*map(tuple, shape_and_strides))


@functools.lru_cache(256)  # a network repeats its shapes
def _loop_nest(shape: Ints, *strides: Ints) -> LoopNest:
    axes = merged_axes(shape, *strides) or [[1, *[0] * len(strides)]]
    return LoopNest((len(axes), len(strides), *itertools.chain.from_iterable(axes)))
