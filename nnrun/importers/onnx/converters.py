"""The table of operators that are not emitted as they stand: older forms, and those of other domains.

    @converter("Squeeze", before=13)
    def squeeze(g: Emitter, x: Value, *, axes: Ints | None = None) -> Value:
        return g.Squeeze(x, axes)

As for an operator, the signature is the schema, so an attribute that it does not name is an error. A converter that
declares `outputs` is given their number. It gives None for an output that it cannot make, and raises UnsupportedError
for an option that it cannot carry out.
"""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from nnrun.graph import Type, Value
from nnrun.graph.errors import ModelError, UnsupportedError
from nnrun.ops import Emitter

STANDARD = "ai.onnx"
Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Converter:
    function: Callable[..., Any]
    #: The first version of its domain to which it no longer applies.
    before: float
    #: Whether the function takes the operator's name after the emitter, because it serves several.
    shared: bool

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def apply(
        self, g: Emitter, op: str, inputs: Sequence[Value | None], attributes: dict[str, Any], outputs: int
    ) -> list[Value | None]:
        parameters = self.signature.parameters
        supplied = {"outputs": outputs} if "outputs" in parameters else {}
        try:
            bound = self.signature.bind(g, *[op] * self.shared, *inputs, **attributes, **supplied)
        except TypeError as error:
            raise ModelError(str(error)) from None
        for name, value in bound.arguments.items():
            kind = parameters[name].annotation
            if kind is Value and value is None:
                raise ModelError(f"its input {name!r} is missing")
            if kind in (int, float, str) and not isinstance(value, kind):
                raise ModelError(f"its attribute {name!r} must be of the type {kind.__name__}")
        for name, value in attributes.items():
            if isinstance(value, Type):
                raise ModelError(f"its attribute {name!r} cannot be a type")
        results = self.function(*bound.args, **bound.kwargs)
        return [results] if isinstance(results, Value) else list(results)


#: By "domain.Type", oldest first.
CONVERTERS: dict[str, list[Converter]] = {}


def converter(*ops: str, domain: str = STANDARD, before: float = math.inf) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        for op in ops:
            versions = CONVERTERS.setdefault(f"{domain}.{op}", [])
            versions.append(Converter(function, before, "op" in inspect.signature(function).parameters))
            versions.sort(key=lambda entry: entry.before)
        return function

    return register


def find_converter(name: str, version: int) -> Converter | None:
    return next((entry for entry in CONVERTERS.get(name, ()) if version < entry.before), None)


def refuse(used: Any, option: str) -> None:
    """Decline a node that uses this option."""
    if used:
        raise UnsupportedError(f"with {option}")


def rank_of(value: Value) -> int:
    if value.tensor.dims is None:
        raise UnsupportedError("on an input whose rank is unknown")
    return value.tensor.ndim
