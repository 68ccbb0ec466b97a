"""How an operator becomes IR: one decorated function, which emits IR layers, simpler operators, or both.

    @translates("LogSoftmax")
    def log_softmax(g: Translator, x: Value, *, axis: int) -> Value:
        return g.layer("LogSoftmax-5", x, axis=axis)

Nothing is dropped. An input, or an attribute away from its default, that the function does not take makes the node
an obstacle, and so does raising UnsupportedError. Outputs beyond those that it gives are obstacles if they are used.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

from nnrun.graph import Node, Type, Unknown, Value
from nnrun.graph.errors import UnsupportedError
from nnrun.ops import OPERATORS, Emitter, cast

Translation = Callable[..., Any]
Function = TypeVar("Function", bound=Translation)

#: While a graph is lowered, an IR layer is a placeholder such as "ir.Gather-8": its type, and its revision's opset.
PREFIX = "ir."
#: The newest opset of OpenVINO 2021.4, the last release that wrote version 10.
LAST_OPSET_OF_V10 = 7
#: Attributes that change no result: they repeat a shape, tune a precision, or only matter in training.
HINTS = {"kernel_shape", "momentum", "stash_type"}

TRANSLATIONS: dict[str, Translation] = {}
signature = cache(inspect.signature)


def translates(*ops: str) -> Callable[[Function], Function]:
    def register(translation: Function) -> Function:
        TRANSLATIONS.update(dict.fromkeys(ops, translation))
        return translation

    return register


def renames(layers: dict[str, str], **data: Any) -> None:
    """Rows for operators whose inputs an IR layer takes as they are."""
    for op, kind in layers.items():
        translates(op)(_as_layer(kind, data))


def _as_layer(kind: str, data: dict[str, Any]) -> Translation:
    return lambda g, *inputs: g.layer(kind, *inputs, **data)


def require(holds: Any, otherwise: str) -> None:
    if not holds:
        raise UnsupportedError(otherwise)


class Translator(Emitter):
    """Emits what stands for one node."""

    def __init__(self, node: Node, version: int) -> None:
        super().__init__()
        self.node, self.version = node, version

    @property
    def result(self) -> Value:
        """The first output of the node, for its type."""
        return self.node.outputs[0]

    def layer(self, kind: str, *inputs: Any, gives: Sequence[Type] | None = None, **data: Any) -> Any:
        """An IR layer: one Value, or a list of several. It has the node's output types unless it `gives` others."""
        opset = int(kind.rpartition("-")[2])
        require(self.version > 10 or opset <= LAST_OPSET_OF_V10, f"it needs {kind}, which only version 11 has")
        operands = [self._operand(x, inputs) for x in inputs if x is not None]
        results = self.placeholder(PREFIX + kind, operands, data, gives or [y.type for y in self.node.outputs])
        return results if len(results) > 1 else results[0]

    def scalar(self, x: Value, dtype: Any = None) -> Value:
        x = x if dtype is None else cast(self, x, dtype)
        return x if x.tensor.dims == () else self.Reshape(x, [])

    def per_channel(self, values: Value, rank: int) -> Value:
        return self.Reshape(values, [1, -1] + [1] * (rank - 2))


def translate(outer: Emitter, node: Node, version: int) -> list[Value]:
    """Emit the node's translation, or else a placeholder that tells why it has none."""
    g = Translator(node, version)
    g.layers, results = outer.layers, []
    try:
        result = TRANSLATIONS[node.op](g, *node.inputs, **_attributes_taken(node))
        results = [result] if isinstance(result, Value) else list(result)
        outer.nodes += g.nodes
        obstacle = UnsupportedError(f"IR has no counterpart of its output {len(results) + 1}")
    except UnsupportedError as error:
        obstacle = error
    except Unknown:
        obstacle = UnsupportedError("it needs types, shapes or values that are not known before the run")
    if missing := node.outputs[len(results) :]:
        results += outer.placeholder(f"nnrun.{node.op}", node.inputs, {}, [y.type for y in missing], obstacle)
    return results


def _attributes_taken(node: Node) -> dict[str, Any]:
    parameters = signature(TRANSLATIONS[node.op]).parameters
    kinds = [parameter.kind for parameter in parameters.values()]
    taken = kinds.count(inspect.Parameter.POSITIONAL_OR_KEYWORD) - 1
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        require(len(node.inputs) <= taken, f"IR has no counterpart of its input {len(node.inputs)}")
    if inspect.Parameter.VAR_KEYWORD in kinds:
        return node.attributes
    for name, value in node.attributes.items():
        if name not in parameters and name not in HINTS:
            require(value == OPERATORS[node.op].defaults[name], f"IR has no counterpart of {name}={value}")
    return {name: value for name, value in node.attributes.items() if name in parameters}
