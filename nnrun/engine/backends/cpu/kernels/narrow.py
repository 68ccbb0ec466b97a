"""Kernels that turn rows of floats into the cells of a narrow product. A task is `share` rows, found through a grid."""

from collections.abc import Callable
from typing import Any

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Ints, floats
from nnrun.engine.backends.cpu.jit.narrow_tiles import store_bfloat16, store_int16, store_uint8
from nnrun.engine.backends.cpu.jit.tiles import Tile, filled, load, load_first, store_first
from nnrun.engine.backends.cpu.kernels.functions import saturate, to_steps
from nnrun.engine.backends.cpu.kernels.loops import offset_at


def _narrowing(convert: Any, store_narrow: Any, size: int) -> Callable[..., None]:
    """The kernel that stores `convert(x, step, offset)` in numbers of `size` bytes, up to a whole cell."""

    def kernel(
        tile: Tile,
        task: int,
        scratch: Address,
        x: Address,
        y: Address,
        step: Address,
        offset: Address,
        grid: Ints,
        rows: int,
        share: int,
        length: int,
    ) -> None:
        v, whole = tile.vector, length & -tile.lanes
        left = length - whole
        steps, offsets = filled(v, floats(step)[0]), filled(v, floats(offset)[0])
        for row in range(task * share, min((task + 1) * share, rows)):
            source, out = x + offset_at(grid, 0, row), y + offset_at(grid, 1, row)
            for i in range(0, whole, v.lanes):
                store_narrow(convert(load(v, source + i * 4, 0), steps, offsets), out + i * size)
            if left:
                store_narrow(convert(load_first(v, source + whole * 4, left), steps, offsets), scratch)
                store_first(load(v, scratch, 0), out + whole * size, (left * size + 3) >> 2)

    return kernel


@helper
def _quantized(x: Tile, step: Tile, offset: Tile) -> Tile:
    return saturate(to_steps(x, step, offset), filled(x, 0), filled(x, 255))


to_uint8, to_int16 = _narrowing(_quantized, store_uint8, 1), _narrowing(_quantized, store_int16, 2)
to_bfloat16 = _narrowing(helper(lambda x, step, offset: x), store_bfloat16, 2)
