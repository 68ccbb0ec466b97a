"""Building graphs, with types inferred as each node is added."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from nnrun.graph import STRING, Dim, Graph, Layer, Node, TensorType, Type, Value, Weights, is_float, is_known
from nnrun.graph.errors import Error, ShapeError
from nnrun.graph.limits import require_within
from nnrun.graph.names import name_everything
from nnrun.ops.control.flow import entering
from nnrun.ops.core.evaluate import BAD_OPERANDS
from nnrun.ops.core.infer import infer
from nnrun.ops.core.registry import OPERATORS


class Emitter:
    """Collects nodes. Every operator is a method: `y = g.Relu(g.Add(x, 0.5))`, `a, b = g.Split(x, outputs=2, ...)`.

    An operand that is not a Value becomes a constant. Python floats take the type of the first floating operand, and
    Python ints are int64, as axes and sizes are.

    Operands that do not fit are an error only if `strict`. Otherwise the result's type is left unknown, because the
    model should still dump, and because the fault may lie in a branch that is never taken.
    """

    def __init__(self, strict: bool = False) -> None:
        self.strict = strict
        self.inputs: list[Value] = []
        self.nodes: list[Node] = []
        self.layers: tuple[Layer, ...] = ()
        #: The nodes whose operands do not fit.
        self.misfits: set[Node] = set()

    def __getattr__(self, op: str) -> Callable[..., Any]:
        if op not in OPERATORS:
            raise AttributeError(op)
        return partial(self._call, op)

    def _call(self, op: str, *inputs: Any, outputs: int | None = None, **attributes: Any) -> Any:
        results = self.emit(op, inputs, attributes, 1 if outputs is None else outputs)
        return results[0] if outputs is None else results

    @contextmanager
    def standing_for(self, *layers: Layer) -> Iterator[None]:
        """Nodes emitted inside this block record these source layers, and are named after the last."""
        outer, self.layers = self.layers, layers
        try:
            yield
        finally:
            self.layers = outer

    def input(self, name: str, type: Type) -> Value:
        self.inputs.append(Value(name, type))
        return self.inputs[-1]

    def constant(self, data: Any, dtype: Any = None, name: str = "") -> Value:
        weights = data if isinstance(data, Weights) else Weights.of(np.asarray(data, dtype))
        if weights is not data and weights.dtype == STRING and not all(isinstance(x, str) for x in weights.stored.flat):
            raise ShapeError(f"a constant cannot hold {weights.stored.tolist()!r:.40}")  # such as an unknown size
        return Value(name, weights.type(), weights)

    def like(self, x: Value, data: Any) -> Value:
        """A constant with the element type of `x`."""
        dtype = x.tensor.dtype
        if dtype is None or dtype == STRING:
            return self.CastLike(self.constant(data), x)
        return self.constant(np.asarray(data).astype(dtype))

    def emit(self, op: str, inputs: Sequence[Any], attributes: dict[str, Any], outputs: int = 1) -> list[Value]:
        operands = [self._operand(x, inputs) for x in inputs]
        while operands and operands[-1] is None:
            operands.pop()
        attributes = OPERATORS[op].complete(operands, attributes)
        return self._append(Node(op, operands, [Value() for _ in range(outputs)], attributes, layers=self.layers))

    def placeholder(
        self,
        op: str,
        inputs: Sequence[Value | None],
        attributes: dict[str, Any],
        types: Sequence[Type],
        obstacle: Error | None = None,
    ) -> list[Value]:
        """A node that cannot run, with the output types that its file declares. `op` has a prefix: "domain.Type"."""
        outputs = [Value(type=declared) for declared in types]
        return self._append(Node(op, list(inputs), outputs, attributes, layers=self.layers, obstacle=obstacle))

    def copy(self, node: Node, inputs: Sequence[Value | None], **changed: Any) -> list[Value]:
        """Another graph's node on new inputs, with its names, and with the `changed` attributes."""
        outputs = [Value(value.name, value.type, aliases=value.aliases) for value in node.outputs]
        attributes = node.attributes | changed
        return self._append(Node(node.op, list(inputs), outputs, attributes, node.name, node.layers, node.obstacle))

    def inline(self, graph: Graph, inputs: Sequence[Value]) -> dict[Value, Value]:
        """Copy a whole graph, feeding it `inputs`. Gives the counterpart of each of its values."""
        copies = {old: old.detached() for old in graph.constants()}
        copies.update(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            copies.update(zip(node.outputs, self.copy(node, [value and copies[value] for value in node.inputs])))
        return copies

    def finish(self, outputs: dict[str, Value]) -> Graph:
        graph = Graph(self.inputs, self.nodes, outputs)
        name_everything(graph)
        return graph

    def _operand(self, x: Any, siblings: Sequence[Any]) -> Value | None:
        if x is None or isinstance(x, Value):
            return x
        if isinstance(x, np.ndarray | np.generic | Weights):
            return self.constant(x)
        if np.size(x) == 0 or np.asarray(x).dtype.kind == "i":
            return self.constant(x, np.int64)
        if np.asarray(x).dtype.kind != "f":
            return self.constant(x)
        values = [value for value in siblings if isinstance(value, Value)]
        model = next((value for value in values if value.tensor.dtype is None or is_float(value.tensor.dtype)), None)
        return self.constant(x, np.float32) if model is None else self.like(model, x)

    def _append(self, node: Node) -> list[Value]:
        require_within("nodes", len(self.nodes) + 1)
        if node.bodies:
            require_within("nesting", node.nesting)
            node.attributes = node.attributes | {name: _refreshed(node, body) for name, body in node.bodies.items()}
        try:
            types = infer(node, node.input_types)
        except ShapeError:
            if self.strict:
                raise
            self.misfits.add(node)
            types = [TensorType()] * len(node.outputs)
        for value, inferred in zip(node.outputs, types):
            value.type, value.producer = inferred, node
        self.nodes.append(node)
        return node.outputs


def literal(x: Value | None) -> Any:
    """The elements of a small constant, or None. Never what follows from an input's sizes, which users may change."""
    return x.tensor.array() if x is not None and x.weights is not None and x.tensor.is_constant else None


def cast(g: Emitter, x: Value, dtype: Any) -> Value:
    # NumPy takes None, an unknown type here, to equal float64.
    return x if x.tensor.dtype is not None and x.tensor.dtype == dtype else g.Cast(x, to=np.dtype(dtype))


def _refreshed(node: Node, body: Graph) -> Graph:
    """The body without any size that its inputs no longer have, after a resize or an edit. Rewrites would fold it."""
    if not any(is_known(size) for x in body.inputs for size in x.tensor.dims or ()):
        return body
    actual: list[Type] = []
    if node.op in ("If", "Loop", "Scan"):
        with suppress(ShapeError, *BAD_OPERANDS):
            actual = entering(node, node.input_types)
    types = list(map(_corrected, (x.type for x in body.inputs), [*actual, *[TensorType()] * len(body.inputs)]))
    if all(x.type is type for x, type in zip(body.inputs, types)):
        return body
    g = Emitter()
    g.inputs = [Value(x.name, type, aliases=x.aliases) for x, type in zip(body.inputs, types)]
    copies = g.inline(body, g.inputs)
    return g.finish({name: copies[y] for name, y in body.outputs.items()})


def _corrected(declared: Type, actual: Type) -> Type:
    if not isinstance(declared, TensorType) or declared.dims is None:
        return declared
    known = actual.dims if isinstance(actual, TensorType) else None
    dims = tuple(Dim() for _ in declared.dims) if known is None else known
    holds = len(dims) == declared.ndim and all(a == b or not is_known(a) for a, b in zip(declared.dims, dims))
    return declared if holds else TensorType(declared.dtype, dims)
