"""IR takes as inputs, of any rank and integer type, much that the graph takes as attributes or as int64 vectors."""

from typing import Any

import numpy as np

from nnrun.graph import SMALL, Array, Unknown, Value
from nnrun.graph.errors import UnsupportedError
from nnrun.ops import Emitter

INT64 = np.dtype(np.int64)
FLOAT32 = np.dtype(np.float32)
#: As the end of a Slice: all the way, forwards or backwards.
LAST, FIRST = 2**63 - 1, -(2**63)


def literal(x: Value | None) -> Array | None:
    """The elements of a small constant. Never what follows from an input's sizes, since those can be changed."""
    return x.tensor.array() if x is not None and x.weights is not None and x.tensor.is_constant else None


def fixed(x: Value, what: str) -> Array:
    """The elements of an operand that has to become an attribute."""
    if x.tensor.is_constant:
        return x.tensor.array()
    pending, seen = [x], {x}
    while pending:  # blame missing weights if they are the reason
        value = pending.pop()
        if value.weights is not None:
            value.weights.stored  # noqa: B018
        elif value.producer is not None and value.tensor.is_static and value.tensor.size <= SMALL:
            fresh = set(value.producer.operands) - seen
            seen |= fresh
            pending += fresh
    if x.weights is None:
        raise UnsupportedError(f"its {what} must be constant")
    return x.weights.array()


def ints(x: Value, what: str = "axes") -> list[int]:
    return [int(item) for item in fixed(x, what).flat]


def integer(x: Value, what: str = "axis") -> int:
    return int(fixed(x, what).item())


def dtype_of(x: Value) -> np.dtype:
    if x.tensor.dtype is None:
        raise UnsupportedError("the element types of its inputs are not known before the run")
    return x.tensor.dtype


def cast(g: Emitter, x: Value, dtype: Any) -> Value:
    if x.tensor.dtype is not None and x.tensor.dtype == dtype:
        return x
    known = literal(x)
    return g.Cast(x, to=np.dtype(dtype)) if known is None else g.constant(known.astype(dtype))


def index(g: Emitter, x: Value) -> Value:
    """As int32 or int64, the types that indices can have."""
    return x if x.tensor.dtype == np.int32 else cast(g, x, INT64)


def vector(g: Emitter, x: Value, dtype: Any = INT64) -> Value:
    return _with_rank(g, cast(g, x, dtype), [-1])


def scalar(g: Emitter, x: Value, dtype: Any = None) -> Value:
    return _with_rank(g, x if dtype is None else cast(g, x, dtype), [])


def _with_rank(g: Emitter, x: Value, shape: list[int]) -> Value:
    if x.tensor.dims is not None and x.tensor.ndim == len(shape):
        return x
    known = literal(x)
    return g.Reshape(x, shape) if known is None else g.constant(known.reshape(shape))


def joined(g: Emitter, *parts: Any) -> Value:
    """An int64 vector made of Values and lists: a constant if they all are."""
    values = [vector(g, part) if isinstance(part, Value) else g.constant(part, INT64) for part in parts]
    known = [array for array in map(literal, values) if array is not None]
    return g.constant(np.concatenate(known)) if len(known) == len(values) else g.Concat(*values, axis=0)


def size_of(g: Emitter, x: Value, axis: int) -> Value:
    """The size of one axis, as a vector of one element."""
    return g.Shape(x, start=axis, end=axis + 1 or None)


def count_up(g: Emitter, count: Value) -> Value:
    return g.Range(0, scalar(g, count, INT64), 1)


def length(x: Value) -> int:
    """The number of elements. Raises Unknown."""
    if not x.tensor.is_static:
        raise Unknown
    return int(x.tensor.size)


def unsqueezed(g: Emitter, x: Value, axes: Any) -> Value:
    return g.Unsqueeze(x, list(axes)) if len(axes) else x


def moved(g: Emitter, x: Value, source: int, destination: int) -> Value:
    """With one axis in another place, as `np.moveaxis` gives it."""
    axes = list(range(x.tensor.ndim))
    destination = axes[destination]
    axes.insert(destination, axes.pop(source))
    return x if axes == sorted(axes) else g.Transpose(x, perm=tuple(axes))


def flipped(g: Emitter, x: Value, *axes: int) -> Value:
    return g.Slice(x, [-1] * len(axes), [FIRST] * len(axes), list(axes), [-1] * len(axes))
