"""Variables, which carry a tensor from one run of a Session to the next."""

from typing import Any

from nnrun.graph import Array, Dim, Shape, TensorType
from nnrun.ops.core.evaluate import State
from nnrun.ops.core.registry import free, operator
from nnrun.ops.core.rules import same_shape


@operator(cost=free, pure=False)
def ReadState(initial: Array, *, variable: str, shape: tuple[int, ...] | None = None, state: State) -> Array:
    """What the last run wrote, or `initial` in the first run and after a reset.

    A variable whose size changes between runs, such as a key-value cache, declares a `shape` with -1 on those axes.
    """
    return state.stored.get(variable, initial)


@ReadState.shape
def read_shape(initial: TensorType, *, shape: tuple[int, ...] | None, **_: Any) -> Shape:
    return initial.shape if shape is None else tuple(Dim() if size < 0 else size for size in shape)


@operator(shape=same_shape, cost=free, pure=False)
def WriteState(value: Array, *, variable: str, state: State) -> Array:
    state.written[variable] = value.copy()  # its memory may be the caller's, or be used again by a later step
    return value
