"""ArgMax, ArgMin and TopK, which give int64 indices. A task is `share` rows of `length` numbers, `step` bytes apart.

`flip` is 0 for the largest numbers and -1 for the smallest, whose keys it turns round.
"""

from collections.abc import Callable
from typing import Any

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Words, ints
from nnrun.engine.backends.cpu.jit.tiles import Tile
from nnrun.engine.backends.cpu.kernels.heaps import NAN_KEY, float_key, heapify, pop, sift
from nnrun.engine.backends.cpu.kernels.loops import offset_at

X, Y = range(2)


def _extreme(key_at: Any, has_nan: bool) -> Callable[..., None]:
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
        step: int,
        flip: int,
        last: int,
    ) -> None:
        """The first of equals, or the `last`. NaN wins either way."""
        for row in range(task * share, min((task + 1) * share, rows)):
            source, best, found = x + offset_at(loops, X, row), -(2**63), 0
            for i in range(length):
                key = key_at(source + i * step)
                key = key if has_nan and key == NAN_KEY else key ^ flip
                if (key > best) | ((key == best) & (last != 0)):
                    best, found = key, i
            ints(y + offset_at(loops, Y, row))[0] = found

    return kernel


def _top(key_at: Any) -> Callable[..., None]:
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
        step: int,
        flip: int,
        heaps: Address,
        count: int,
        y_step: int,
    ) -> None:
        """The best `count`, of equals the earlier first. Each task has a heap of them, with the worst at its root."""
        heap = ints(heaps + 16 * count * task)
        for row in range(task * share, min((task + 1) * share, rows)):
            source, out = x + offset_at(loops, X, row), y + offset_at(loops, Y, row)
            for i in range(count):
                heap[2 * i], heap[2 * i + 1] = key_at(source + i * step) ^ flip, -i
            heapify(heap, count)
            for i in range(count, length):
                key = key_at(source + i * step) ^ flip
                if key > heap[0]:
                    sift(heap, count, 0, key, -i)
            for i in range(count):
                ints(out + (count - 1 - i) * y_step)[0] = -pop(heap, count - 1 - i)

    return kernel


_integer_key = helper(lambda address: ints(address)[0])
extreme_float32, extreme_int64 = _extreme(float_key, has_nan=True), _extreme(_integer_key, has_nan=False)
top_float32, top_int64 = _top(float_key), _top(_integer_key)
