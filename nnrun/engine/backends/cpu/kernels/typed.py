"""Span kernels for other types than float32, and for comparisons. See `functions.over_span` for their arguments.

Each is made when it is asked for by its function and its types: "less_int64", "where_float32", "cast_bool_float32".
Integers wrap around, and floats are rounded towards zero to become integers, as in NumPy.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nnrun.engine.backends.cpu.jit.machine import Address
from nnrun.engine.backends.cpu.jit.tiles import Tile
from nnrun.engine.backends.cpu.jit.vectors import applying, vector_type

BOOL, INT32 = np.dtype(bool), np.dtype(np.int32)
COMPARISONS = {"equal": "==", "less": "<", "atmost": "<="}
#: The LLVM instruction for signed integers, for unsigned ones, and for floats.
ARITHMETIC = {
    "add": ("add", "add", "fadd"),
    "subtract": ("sub", "sub", "fsub"),
    "multiply": ("mul", "mul", "fmul"),
    "divide": ("sdiv", "udiv", "fdiv"),
    "remainder": ("srem", "urem"),
    "and": ("and_", "and_"),
    "or": ("or_", "or_"),
    "xor": ("xor", "xor"),
}


def __getattr__(name: str) -> Callable[..., None]:
    function, _, spelled = name.partition("_")
    if function not in {*COMPARISONS, *ARITHMETIC, "maximum", "minimum", "where", "cast"}:
        raise AttributeError(name)
    dtype, *others = map(np.dtype, spelled.split("_"))
    if function == "cast":
        return _span(partial(_cast, dtype, others[0]), [dtype], others[0])
    if function == "where":
        return _span(lambda b, flags, x, y: b.select(_is_true(b, flags), x, y), [BOOL, dtype, dtype], dtype)
    if function in COMPARISONS:
        compare = partial(_compare, dtype, COMPARISONS[function])
        return _span(lambda b, x, y: _as_bools(b, compare(b, x, y)), [dtype, dtype], BOOL)
    if function in ARITHMETIC:
        instruction = ARITHMETIC[function][{"i": 0, "f": 2}.get(dtype.kind, 1)]
        return _span(lambda b, x, y: getattr(b, instruction)(x, y), [dtype, dtype], dtype)
    prefer = partial(_compare, dtype, ">" if function == "maximum" else "<")
    return _span(lambda b, x, y: b.select(prefer(b, x, y), x, y), [dtype, dtype], dtype)


def _span(emit: Callable[..., Any], operands: list[np.dtype], result: np.dtype) -> Callable[..., None]:
    apply, size = applying(emit, operands), result.itemsize

    def span(
        tile: Tile, count: int, out: Address, a: Address, a_step: int, b: Address, b_step: int, c: Address, c_step: int
    ) -> None:
        i = 0
        while i < count:
            apply(tile, count - i, out + i * size, a + i * a_step, b + i * b_step, c + i * c_step)
            i += tile.lanes

    return span


def _compare(dtype: np.dtype, sign: str, b: Any, x: Any, y: Any) -> Any:
    return {"f": b.fcmp_ordered, "i": b.icmp_signed}.get(dtype.kind, b.icmp_unsigned)(sign, x, y)


def _is_true(b: Any, x: Any) -> Any:
    return b.icmp_unsigned("!=", x, x.type(None))


def _as_bools(b: Any, bits: Any) -> Any:
    return b.zext(bits, vector_type(BOOL, bits.type.count))


def _cast(source: np.dtype, target: np.dtype, b: Any, x: Any) -> Any:
    kind, is_wider = vector_type(target, x.type.count), target.itemsize > source.itemsize
    if target == BOOL:
        return _as_bools(b, b.fcmp_unordered("!=", x, x.type(None)) if source.kind == "f" else _is_true(b, x))
    if source.kind == target.kind == "f":
        return x if source == target else (b.fpext if is_wider else b.fptrunc)(x, kind)
    if target.kind == "f":
        return (b.sitofp if source.kind == "i" else b.uitofp)(x, kind)
    if source.kind == "f":
        through = INT32 if np.can_cast(target, INT32) else np.dtype(np.int64)
        return _cast(through, target, b, b.fptosi(x, vector_type(through, x.type.count)))
    if source.itemsize == target.itemsize:
        return x
    return (b.trunc if not is_wider else b.sext if source.kind == "i" else b.zext)(x, kind)
