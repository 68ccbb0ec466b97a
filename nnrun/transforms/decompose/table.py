"""How a decomposition is declared.

    @decomposition("Swish")
    def swish(g: Emitter, x: Value, *, alpha: float) -> Value:
        return g.Mul(x, g.Sigmoid(g.Mul(x, alpha)))

It takes the operator's inputs and attributes. It declines by giving None, or by asking for something that is unknown.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from nnrun.graph import Node
from nnrun.ops import Emitter
from nnrun.transforms.rewrite import Rule, rule

Function = TypeVar("Function", bound=Callable[..., Any])

#: By operator.
DECOMPOSITIONS: dict[str, Rule] = {}


def decomposition(op: str) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        @rule(f"{op}(...)")
        def apply(g: Emitter, node: Node) -> Any:
            return function(g, *node.inputs, **node.attributes)

        DECOMPOSITIONS[op] = apply
        return function

    return register
