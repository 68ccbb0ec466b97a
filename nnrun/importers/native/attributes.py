"""Catching an attribute of the wrong kind, such as "0" for 0, which Python would take as true."""

from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from nnrun.graph import Graph, Type
from nnrun.graph.errors import ModelError, did_you_mean
from nnrun.ops import Body, Operator

#: What each annotation admits. An editor may write 1.0 as 1, and flags are ints.
_ADMITTED: dict[Any, Any] = {
    NoneType: NoneType,
    int: int,
    bool: int,
    float: int | float,
    str: str,
    np.ndarray: np.ndarray,
    np.dtype: np.dtype,
    Body: Graph,
    **{kind: kind for kind in get_args(Type)},
}


def check_attributes(operator: Operator, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        if name not in operator.defaults:
            raise ModelError(f"{operator.name} has no attribute {name!r}.{did_you_mean(name, operator.defaults)}")
        parameter = operator.signature.parameters[name]
        if value is not parameter.default and not _fits(value, parameter.annotation):
            raise ModelError(f"{operator.name}'s attribute {name!r} cannot be {value!r:.40}")


def _fits(value: Any, annotation: Any) -> bool:
    origin, arguments = _parts(annotation)
    if origin in (Union, UnionType):
        return any(_fits(value, choice) for choice in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and all(_fits(item, arguments[0]) for item in value)
    return isinstance(value, _ADMITTED.get(annotation, object))


@cache
def _parts(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(annotation), get_args(annotation)
