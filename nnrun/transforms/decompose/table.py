"""How a decomposition is declared, and the pieces that several share.

    @decomposition("Swish")
    def swish(g: Emitter, x: Value, *, alpha: float) -> Value:
        return g.Mul(x, g.Sigmoid(g.Mul(x, alpha)))

It takes the operator's inputs and attributes. It declines by giving None, or by asking for something that is unknown.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from nnrun.graph import Node, Unknown, Value, is_known
from nnrun.ops import Emitter
from nnrun.transforms.rewrite import Rule, rule

Function = TypeVar("Function", bound=Callable[..., Any])

#: By operator.
DECOMPOSITIONS: dict[str, Rule] = {}
#: As the end of a slice.
END = np.iinfo(np.int64).max


def decomposition(op: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        @rule(f"{op}(...)")
        def apply(g: Emitter, node: Node) -> Any:
            return function(g, *node.inputs, **node.attributes)

        DECOMPOSITIONS[op] = apply
        return function

    return register


def dtype_of(x: Value) -> np.dtype:
    if x.tensor.dtype is None:
        raise Unknown
    return x.tensor.dtype


def cast(g: Emitter, x: Value, dtype: Any) -> Value:
    return x if x.tensor.dtype == np.dtype(dtype) else g.Cast(x, to=np.dtype(dtype))


def widened(g: Emitter, x: Value) -> Value:
    """A narrow float as float32."""
    return cast(g, x, np.float64 if dtype_of(x) == np.float64 else np.float32)


def size_of(g: Emitter, x: Value, axis: int) -> Value:
    """As a vector of one element, which is a constant where the size is known."""
    dims = x.tensor.dims
    return g.constant([dims[axis]]) if dims and is_known(dims[axis]) else g.Gather(g.Shape(x), [axis])


def vector(g: Emitter, *sizes: Value | int) -> Value:
    return g.Concat(*(size if isinstance(size, Value) else [size] for size in sizes), axis=0)


def count_to(g: Emitter, size: Value) -> Value:
    return g.Range(0, g.Squeeze(size, [0]), 1)


def part(g: Emitter, x: Value, start: Value | int, stop: Value | int, axis: int = -1) -> Value:
    return g.Slice(x, *(bound if isinstance(bound, Value) else [bound] for bound in (start, stop)), [axis])


def filled(g: Emitter, shape: Value, number: float, dtype: Any = np.float32) -> Value:
    return g.Expand(g.constant(number, dtype), shape)
