"""Kernels that fold each row of `length` consecutive numbers into one. A task is `share` rows of a loop nest."""

import math
from collections.abc import Callable
from typing import Any

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Words, ints
from nnrun.engine.backends.cpu.jit.tiles import Tile, filled, larger_or_equal, load, load_first, store, store_first
from nnrun.engine.backends.cpu.kernels.loops import offset_at

X, Y = range(2)


def _of_floats(combine: Any, identity: float) -> Callable[..., None]:
    def kernel(
        tile: Tile,
        task: int,
        scratch: Address,
        x: Address,
        y: Address,
        loops: Words,
        rows: int,
        share: int,
        length: int,
    ) -> None:
        start, step = filled(tile.vector, identity), tile.lanes * 4
        for row in range(task * share, min((task + 1) * share, rows)):
            at = x + offset_at(loops, X, row)
            end = at + 4 * length
            a = b = c = d = start  # four hide the latency
            while at + 4 * step <= end:
                a, b = combine(a, load(a, at, 0)), combine(b, load(a, at + step, 0))
                c, d = combine(c, load(a, at + 2 * step, 0)), combine(d, load(a, at + 3 * step, 0))
                at += 4 * step
            while at < end:
                a, at = combine(a, load_first(start, at, (end - at) >> 2)), at + step
            a, apart = combine(combine(a, b), combine(c, d)), tile.lanes >> 1
            while apart:
                store(a, scratch, 0)
                a, apart = combine(a, load_first(start, scratch + 4 * apart, apart)), apart >> 1
            store_first(a, y + offset_at(loops, Y, row), 1)

    return kernel


def _of_integers(combine: Any) -> Callable[..., None]:
    def kernel(
        tile: Tile,
        task: int,
        scratch: Address,
        x: Address,
        y: Address,
        loops: Words,
        rows: int,
        share: int,
        length: int,
    ) -> None:
        for row in range(task * share, min((task + 1) * share, rows)):
            numbers = ints(x + offset_at(loops, X, row))
            result = numbers[0]
            for i in range(1, length):
                result = combine(result, numbers[i])
            ints(y + offset_at(loops, Y, row))[0] = result

    return kernel


_add, _multiply = helper(lambda a, b: a + b), helper(lambda a, b: a * b)
sum_float32, product_float32 = _of_floats(_add, 0), _of_floats(_multiply, 1)
maximum_float32 = _of_floats(larger_or_equal, -math.inf)
minimum_float32 = _of_floats(helper(lambda a, b: -larger_or_equal(-a, -b)), math.inf)
sum_int64, product_int64 = _of_integers(_add), _of_integers(_multiply)
maximum_int64, minimum_int64 = (
    _of_integers(helper(lambda a, b: max(a, b))),
    _of_integers(helper(lambda a, b: min(a, b))),
)
