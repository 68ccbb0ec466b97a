"""Python functions of the user's that run layers in place of nnrun's routines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from nnrun.graph import Node, Type, Value
from nnrun.graph.errors import InputError, did_you_mean
from nnrun.ops import OPERATORS
from nnrun.ops.core.evaluate import keywords

Function = TypeVar("Function", bound=Callable[..., Any])


class CustomRoutine(NamedTuple):
    name: str
    function: Callable[..., Any]
    accepts: Callable[..., Any] | None = None


#: By operator, in order of preference.
CustomRoutines: TypeAlias = Mapping[str, Sequence[CustomRoutine]]
REGISTERED: dict[str, list[CustomRoutine]] = {}


def routine(op: str, *, accepts: Callable[..., Any] | None = None) -> Callable[[Function], Function]:
    """Register the decorated function as another way to run an operator, for Sessions that are made afterwards.

    It takes what the operator's reference does. `accepts` takes the same with types in place of arrays, and tells
    whether the function is to run that layer. By default it runs all. The routine registered last is asked first.
    """
    if op not in OPERATORS:
        hint = did_you_mean(str(op), OPERATORS) or " `nnrun.operator` registers a new one."
        raise InputError(f"There is no operator named {op!r}.{hint}")

    def register(function: Function) -> Function:
        name = getattr(function, "__name__", type(function).__name__)
        REGISTERED[op] = [CustomRoutine(name, function, accepts), *REGISTERED.get(op, [])]
        return function

    return register


def custom_routines() -> CustomRoutines:
    """As things stand now. A user's operator counts as one, since it may bear a name that the kernels know."""
    found = {op: [CustomRoutine("numpy", each.reference)] for op, each in OPERATORS.items() if each.is_the_users}
    return found | {op: routines + found.get(op, []) for op, routines in REGISTERED.items()}


def claims(routines: CustomRoutines, nodes: list[Node], types: Mapping[Value, Type]) -> dict[Node, CustomRoutine]:
    """The nodes that one of these routines accepts."""
    claimed = {}
    for node in nodes:
        for candidate in routines.get(node.op, ()):
            inputs = [x and types.get(x, x.type) for x in node.inputs]
            if candidate.accepts is None or candidate.accepts(*inputs, **keywords(node)):
                claimed[node] = candidate
                break
    return claimed
