"""A network's ends, and what all of the Builder's layers share."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from nnrun.api.builder.graph_builder import GraphBuilder, Operand, Tensor, finished
from nnrun.api.model.loading import Origin
from nnrun.api.model.model import Model
from nnrun.graph import MAIN, STRING, Dim, Graph, Layer, Network, TensorType, Value, dtype_named
from nnrun.graph.errors import InputError

#: Channels first or last, with any number of spatial axes.
Layout: TypeAlias = Literal["nchw", "nhwc"]
#: One amount for all sides, or for each axis an amount or a pair of before and after.
Margins: TypeAlias = int | Sequence[int | tuple[int, int]]
CHANNELS_LAST = {"nchw": False, "nhwc": True}
Method = TypeVar("Method", bound=Callable[..., Any])


def layer(method: Method) -> Method:
    """Make all that a method emits one layer, under its `name` argument or else a numbered one."""

    @functools.wraps(method)
    def add(self: "Core", /, *operands: Any, name: str = "", **settings: Any) -> Any:
        number, kind = len(self._g.names), method.__name__
        while not name and f"{kind}_{number}" in self._g.names:
            number += 1
        with self._g.adding(Layer(name or f"{kind}_{number}", kind)):
            return method(self, *operands, **settings)

    return cast(Method, add)


def integers(values: Any) -> tuple[int, ...]:
    """One whole number or several, as Python's own."""
    return tuple(map(operator.index, values if np.iterable(values) else [values]))


def element_type(dtype: DTypeLike) -> np.dtype:
    try:
        found = dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)
    except TypeError:
        raise InputError(f"{dtype!r} is not an element type, as 'float32' and 'uint8' are.") from None
    return STRING if found.kind == "U" else found.newbyteorder("=")


class Core:
    def __init__(self, name: str = "", *, layout: Layout = "nchw") -> None:
        if layout not in CHANNELS_LAST:
            raise InputError(f"The layout must be 'nchw' or 'nhwc', not {layout!r}.")
        self._name, self._layout = name, layout
        self._g = GraphBuilder()
        self._outputs: dict[str, Value] = {}
        self._origin = Origin()

    def input(self, name: str, shape: Sequence[int | str | None], dtype: DTypeLike = "float32") -> Tensor:
        """A size is left free with None, or with a name, which marks sizes that are equal."""
        with self._g.adding(Layer(name, "input")):
            self._g.require(bool(name) and name not in self._outputs, "an input needs a name of its own")
            sizes = tuple(map(self._size, shape))
            return self._g.tensor(self._g.emitter.input(name, TensorType(element_type(dtype), sizes)))

    def _size(self, size: Any) -> Any:
        if size is None or isinstance(size, str | Dim):
            return size if isinstance(size, Dim) else Dim(size or "")
        self._g.require(size >= 0, f"a size cannot be {size}; None or a name leaves it free")
        return operator.index(size)

    @layer
    def constant(self, data: ArrayLike, dtype: DTypeLike | None = None, *, name: str = "") -> Tensor:
        """A copy of the data. Python floats become float32, and an array keeps its type."""
        return self._g.constant(self._g.current, data, None if dtype is None else element_type(dtype))

    def output(self, name: str, x: Tensor) -> None:
        """The name may be that of the layer which gives `x`, and of no other."""
        if not name or name in self._outputs:
            raise InputError(f"Each output needs a name of its own, and {name!r} is not free.")
        if not isinstance(x, Tensor):
            raise InputError(f"The output {name!r} must be one Tensor, not a {type(x).__name__}.")
        value = self._g.value(x)
        if name == (value.producer.layers[-1].name if value.producer else value.name):
            self._outputs[name] = value
            return
        with self._g.adding(Layer(name, "output")):  # which keeps later layers from taking the name
            self._outputs[name] = value

    def build(self) -> Model:
        """The model as it stands. The Builder stays usable."""
        if not self._outputs:
            raise InputError("The model has no outputs. Mark at least one tensor with `output`.")
        outputs = {name: self._g.value(Tensor(value)) for name, value in self._outputs.items()}
        graph = finished(Graph(self._g.emitter.inputs, self._g.emitter.nodes, outputs))
        return Model(Network({MAIN: graph}, self._name), self._origin)

    # Layouts. The operators all take their channels first, and the engine chooses its own order in memory.

    def _channel_axis(self, layout: Layout | None) -> int:
        return -1 if self._g.choose(CHANNELS_LAST, layout or self._layout, "the layout") else 1

    def _channels_first(self, x: Tensor, layout: Layout | None) -> Tensor:
        """Weights too, which are laid out like a batch with a picture for each output channel."""
        if self._channel_axis(layout) == 1 or x.ndim < 3:
            return x
        return self._g.Transpose(x, perm=(0, x.ndim - 1, *range(1, x.ndim - 1)))

    def _channels_back(self, y: Tensor, layout: Layout | None) -> Tensor:
        if self._channel_axis(layout) == 1 or y.ndim < 3:
            return y
        return self._g.Transpose(y, perm=(0, *range(2, y.ndim), 1))

    def _per_axis(self, values: int | Sequence[int], count: int, what: str) -> tuple[int, ...]:
        each = integers(values) * (1 if np.iterable(values) else count)
        self._g.require(len(each) == count, f"{what} must be one number, or one for each of {count} axes")
        return each

    def _margins(self, amounts: Margins, count: int, what: str) -> tuple[int, ...]:
        """In ONNX's order: all that go before, then all that go after."""
        each: Any = amounts if np.iterable(amounts) else [amounts] * count
        self._g.require(len(each) == count, f"{what} must be one number, or a number or pair for each of {count} axes")
        pairs = [self._per_axis(amount, 2, f"{what} of an axis") for amount in each]
        self._g.require(all(min(pair) >= 0 for pair in pairs), f"{what} cannot be negative")
        return tuple(pair[side] for side in (0, 1) for pair in pairs)

    def _steps(self, scale: Operand, zero_point: Operand, dtype: np.dtype | None) -> tuple[Tensor, Tensor]:
        """A quantisation's scales, and a zero point for each."""
        g = self._g
        scale, zero_point = g.operand(scale, np.dtype(np.float32), "scale"), g.operand(zero_point, dtype, "zero_point")
        return scale, g.Expand(zero_point, g.Shape(scale)) if zero_point.ndim < scale.ndim else zero_point
