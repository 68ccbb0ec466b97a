"""Reading and checking operands. These take arrays and types alike, so a reference can reuse its shape rule."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from nnrun.graph import Array, Dim, Shape, TensorType, differ, dtype_name, format_shape, is_float
from nnrun.graph.errors import RunError, ShapeError
from nnrun.ops.core.rules import agree, normal_axis, require

Operand: TypeAlias = Array | TensorType


def ints(x: Operand | None) -> list[Any]:
    """The elements of a tensor of sizes or axes, with a Dim for each unknown one. An omitted input has none."""
    if isinstance(x, TensorType) and x.dtype is not None and x.dtype.kind not in "iu" and x.dims != (0,):
        raise ShapeError(f"sizes and axes must be integers, not {dtype_name(x.dtype)}")
    return [] if x is None else _elements(x)


def _elements(x: Operand) -> list[Any]:
    return x.sizes() if isinstance(x, TensorType) else x.ravel().tolist()


def scalar(x: Operand, what: str) -> Any:
    """The only element of a tensor, or a Dim."""
    require_scalar(x, what)
    return Dim() if isinstance(x, TensorType) and x.contents is None else _elements(x)[0]


def require_scalar(x: Operand | None, what: str) -> None:
    if x is not None and has_rank(x):
        require(not differ(x.size, 1), f"{what} must be a single number")


def has_rank(x: Operand) -> bool:
    return not isinstance(x, TensorType) or x.dims is not None


def unknown_sizes(rank: int) -> Shape:
    return tuple(Dim() for _ in range(rank))


def resized(shape: Shape, axis: int, *sizes: Any) -> tuple[Any, ...]:
    """The shape with any number of sizes in place of one axis."""
    axis = normal_axis(axis, len(shape))
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def normal_axes(axes: Sequence[int], rank: int) -> tuple[int, ...]:
    normal = tuple(normal_axis(axis, rank) for axis in axes)
    if len(set(normal)) < len(normal):
        raise ShapeError(f"the axes {list(axes)} name one axis twice")
    return normal


def shape_along_axis(x: Operand, *_: Any, axis: int, **__: Any) -> Shape:
    """The rule of an operator that works along an axis, and keeps the shape."""
    normal_axis(axis, x.ndim)
    return x.shape


def equal_shapes(a: Shape, b: Shape, what: str) -> Shape:
    if len(a) != len(b) or any(map(differ, a, b)):
        raise ShapeError(f"{what} differ: {format_shape(a)} and {format_shape(b)}")
    return tuple(agree(p, q, what) for p, q in zip(a, b))


def require_stretches(small: Shape, large: Shape, what: str) -> None:
    """Broadcasting in one direction only."""
    if len(small) > len(large) or any(a != 1 and differ(a, b) for a, b in zip(small[::-1], large[::-1])):
        raise ShapeError(f"{what} of shape {format_shape(small)} cannot be broadcast to {format_shape(large)}")


def common_dtype(*operands: TensorType | None, **_: Any) -> np.dtype | None:
    """The element type that all operands must share."""
    dtypes = list(dict.fromkeys(x.dtype for x in operands if x is not None and x.dtype is not None))
    if len(dtypes) > 1:
        raise ShapeError(f"it needs one element type, but got {' and '.join(map(dtype_name, dtypes))}; cast one")
    return dtypes[0] if dtypes else None


def float_dtype(*operands: TensorType | None, **_: Any) -> np.dtype | None:
    dtype = common_dtype(*operands)
    if dtype is not None and not is_float(dtype):
        raise ShapeError(f"it needs floating-point numbers, not {dtype_name(dtype)}; cast or dequantise them")
    return dtype


def require_choice(value: Any, choices: Any, what: str) -> None:
    if value not in choices:
        raise ShapeError(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def require_data(condition: Any, problem: str) -> None:
    """A demand on elements, rather than on types. It must hold for every one."""
    if not np.all(condition):
        raise RunError(problem)
