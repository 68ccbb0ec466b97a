"""Holding attributes to an operator's annotations. One of the wrong kind, such as "0" for 0, would pass for true."""

from collections.abc import Callable
from functools import cache
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from nnrun.graph import Graph, Type

#: What each annotation admits. An editor may write 1.0 as 1, and flags are ints.
_ADMITTED: dict[Any, Any] = {
    NoneType: NoneType,
    int: int,
    bool: int,
    float: int | float,
    str: str,
    np.ndarray: np.ndarray,
    np.dtype: np.dtype,
    Callable: Graph,
    **{kind: kind for kind in get_args(Type)},
}


def plain(value: Any) -> Any:
    """With tuples for lists, and Python's numbers for NumPy's, which would wrap around in arithmetic on sizes."""
    if isinstance(value, list | tuple):
        return tuple(map(plain, value))
    return value.item() if isinstance(value, np.generic) else value


def fits(value: Any, annotation: Any) -> bool:
    origin, arguments = _parts(annotation)
    if origin in (Union, UnionType):
        return any(fits(value, choice) for choice in arguments)
    if origin is tuple:
        return isinstance(value, tuple) and all(fits(item, arguments[0]) for item in value)
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        return False
    return isinstance(value, _ADMITTED.get(origin or annotation, object))


@cache
def _parts(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(annotation), get_args(annotation)
