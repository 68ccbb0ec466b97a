"""The two ways in which a tensor's elements are stored: as bytes in the payload, or as JSON values in the text."""

import math
from typing import Any

import numpy as np

from nnrun.graph import STRING, Array, is_float

#: JSON has no numbers for these.
NON_FINITE = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def to_bytes(array: Array) -> memoryview:
    native = array if array.dtype.isnative else array.astype(array.dtype.newbyteorder())
    return np.ascontiguousarray(native).reshape(-1).view(np.uint8).data


def spelled(number: float) -> float | str:
    return number if math.isfinite(number) else "NaN" if math.isnan(number) else "-Infinity"[number > 0 :]


def to_values(array: Array) -> list[Any] | None:
    """The elements in row-major order, or None if JSON cannot hold them bit for bit (a NaN's payload, say)."""
    if array.dtype == STRING:
        return array.ravel().tolist()
    if array.dtype.kind == "c":
        return None
    if is_float(array.dtype):
        # str gives the fewest digits that identify the number in its own type: 0.1, not 0.10000000149011612.
        values = [spelled(float(str(x) if array.dtype.kind == "f" else x)) for x in array.flat]
    else:
        values = array.ravel().tolist()
    return values if to_bytes(from_values(values, array.dtype)) == to_bytes(array) else None


def from_values(values: list[Any], dtype: np.dtype) -> Array:
    """Raises ValueError for an element that the type cannot hold. Floats are rounded to it."""
    if dtype == STRING:
        if not all(isinstance(x, str) for x in values):
            raise ValueError("each must be a string")
        return np.array(values, dtype)
    numbers = [NON_FINITE.get(x, x) for x in values]
    if any(isinstance(x, str) for x in numbers):
        raise ValueError(f"each must be a number, or one of {', '.join(NON_FINITE)}")
    try:
        with np.errstate(all="ignore"):
            if is_float(dtype) or dtype.kind == "c":
                return np.array(numbers, np.float64).astype(dtype)
            array = np.array(numbers, dtype)
        if array.tolist() == numbers:
            return array
    except (OverflowError, ValueError):
        pass
    raise ValueError(f"one of them does not fit {dtype.name}")
