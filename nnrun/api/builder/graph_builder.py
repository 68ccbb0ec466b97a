"""The graph under construction, and the handles that users hold to its tensors."""

import reprlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from nnrun.api.model.editing import as_weights
from nnrun.api.model.stages import fits
from nnrun.graph import STRING, Graph, Layer, Node, Shape, Size, TensorType, Value, format_shape, is_float, is_known
from nnrun.graph.errors import Error, InputError, ShapeError
from nnrun.ops import OPERATORS, Emitter

Choice = TypeVar("Choice")


@dataclass(frozen=True, repr=False)
class Tensor:
    """An input, a constant or a layer's result in a Builder."""

    _value: Value

    @property
    def dtype(self) -> np.dtype | None:
        return self._value.tensor.dtype

    @property
    def shape(self) -> tuple[Any, ...]:
        """A size that is not an int is known only when the model runs."""
        if self._value.tensor.dims is None:
            raise ShapeError("The tensor's rank is not known yet. Give it one with `reshape`.")
        return self._value.tensor.dims

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __repr__(self) -> str:
        return f"<Tensor {self._value.type}>"


#: A tensor, or the data of a constant.
Operand: TypeAlias = Tensor | ArrayLike


class GraphBuilder:
    """An Emitter that takes and gives Tensors, and that forgets a layer which fails halfway."""

    def __init__(self) -> None:
        self.emitter = Emitter(strict=True)
        #: The type of each layer by name, in the order of adding.
        self.names: dict[str, str] = {}
        self._usable: set[Value] = set()

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op not in OPERATORS:
            raise AttributeError(op)
        return partial(self.emit, op)

    def emit(self, op: str, /, *operands: Any, **attributes: Any) -> Any:
        """Python's numbers and lists of them are typed by the Emitter's rules."""
        values = [x if x is None or _is_literal(x) else self.value(x) for x in operands]
        result = getattr(self.emitter, op)(*values, **attributes)
        return list(map(self.tensor, result)) if isinstance(result, list) else self.tensor(result)

    def tensor(self, value: Value) -> Tensor:
        self._usable.add(value)
        return Tensor(value)

    def value(self, x: Operand) -> Value:
        value = self.operand(x)._value
        if value not in self._usable:
            raise self.error("a tensor belongs to another Builder, or to a finished branch", InputError)
        return value

    def operand(self, x: Operand, dtype: np.dtype | None = None, role: str = "constant") -> Tensor:
        """Data becomes a constant of this type, named after the layer and its role there."""
        return x if isinstance(x, Tensor) else self.constant(f"{self.current}/{role}", x, dtype)

    def constant(self, name: str, data: ArrayLike, dtype: np.dtype | None) -> Tensor:
        array = np.asarray(data)
        if array.dtype == STRING and not all(isinstance(item, str) for item in array.flat):
            raise self.error(f"it needs one Tensor or an array of numbers, not {reprlib.repr(data)}", InputError)
        if dtype is None and array.dtype.kind == "f" and not hasattr(data, "dtype"):
            dtype = np.dtype(np.float32)
        return self.tensor(self.emitter.constant(as_weights(name, array, dtype), name=name))

    def like(self, x: Tensor, data: Operand | None, role: str = "constant") -> Any:
        return None if data is None else self.operand(data, x.dtype, role)

    def alike(self, *operands: Operand) -> list[Tensor]:
        """Data takes the type of the first tensor among the operands."""
        dtype = next((x.dtype for x in operands if isinstance(x, Tensor)), None)
        return [self.operand(x, dtype) for x in operands]

    def sizes(self, x: Tensor, start: int, end: int | None = None) -> Tensor:
        """Part of the shape. It is computed by nodes, so that the model can be resized later."""
        return self.Shape(x, start=start, end=end)

    # Checks

    @property
    def current(self) -> str:
        return self.emitter.layers[-1].name if self.emitter.layers else ""

    def error(self, problem: str, kind: type[Error] = ShapeError) -> Error:
        place = f"layer {self.current!r} ({self.names[self.current]})" if self.current else "the outputs"
        return kind(f"In {place}: {problem}.")

    def require(self, condition: bool, problem: str) -> None:
        if not condition:
            raise self.error(problem)

    def require_shape(self, x: Tensor, shape: Shape, what: str) -> None:
        if not fits(x._value.tensor, TensorType(None, shape)):
            raise self.error(f"{what} must have the shape {format_shape(shape)}, not {format_shape(x.shape)}")

    def require_real(self, x: Tensor) -> None:
        """Integer arithmetic on a quantised tensor would run, and be wrong."""
        self.require(x.dtype is None or is_float(x.dtype), f"its input is {x.dtype}; `dequantize` or `cast` it first")

    def choose(self, choices: Mapping[str, Choice], key: str, what: str) -> Choice:
        if key not in choices:
            raise self.error(f"{what} must be one of {', '.join(map(repr, choices))}, not {key!r}", InputError)
        return choices[key]

    def fixed(self, size: Size, what: str) -> int:
        self.require(is_known(size), f"{what} must be a fixed size")
        return int(size)

    def axis(self, axis: int, rank: int) -> int:
        self.require(-rank <= axis < rank, f"axis {axis} is out of range for {rank} dimensions")
        return int(axis) % rank

    # Layers and bodies

    @contextmanager
    def adding(self, layer: Layer) -> Iterator[None]:
        if layer.name in self.names:
            raise InputError(f"The name {layer.name!r} is taken, by a layer of type {self.names[layer.name]}.")
        names, nodes = len(self.names), len(self.emitter.nodes)
        self.names[layer.name] = layer.type
        try:
            with self.emitter.standing_for(layer):
                yield
        except BaseException as error:
            self._take_nodes(nodes)
            while len(self.names) > names:
                self.names.popitem()
            if isinstance(error, AttributeError | TypeError | ValueError) and not isinstance(error, Error):
                raise InputError(
                    f"In layer {layer.name!r} ({layer.type}), an argument is unsuitable: {error}"
                ) from error
            raise

    def bodies(
        self, *functions: Callable[..., Sequence[Tensor]], inputs: Sequence[TensorType] = ()
    ) -> tuple[list[Graph], list[Tensor]]:
        """Each function's layers as a closed graph, and the outer tensors that all of them take after `inputs`."""
        own = [Value(type=type) for type in inputs]
        parts = [self._record(function, own) for function in functions]
        inside = {*own, *(value for part in parts for node in part.nodes for value in node.outputs)}
        used = dict.fromkeys(value for part in parts for node in part.nodes for value in node.operands)
        captures = [value for value in used if value not in inside and not value.weights]
        graphs = [finished(Graph([*own, *captures], part.nodes, part.outputs)) for part in parts]
        return graphs, list(map(Tensor, captures))

    def _record(self, function: Callable[..., Sequence[Tensor]], inputs: list[Value]) -> Graph:
        start = len(self.emitter.nodes)
        results = [self.Identity(y)._value for y in function(*map(self.tensor, inputs))]
        return Graph(inputs, self._take_nodes(start), {f"result_{index}": y for index, y in enumerate(results)})

    def _take_nodes(self, start: int) -> list[Node]:
        taken = self.emitter.nodes[start:]
        del self.emitter.nodes[start:]
        self._usable.difference_update(value for node in taken for value in node.outputs)
        return taken


def _is_literal(x: Any) -> bool:
    return all(isinstance(item, int | float) for item in (x if isinstance(x, list | tuple) else [x]))


def finished(graph: Graph) -> Graph:
    """A copy in which everything has a name."""
    g = Emitter()
    copies = g.inline(graph, [g.input(value.name, value.type) for value in graph.inputs])
    return g.finish({name: copies[value] for name, value in graph.outputs.items()})
