"""Kernels that turn rows of floats into the cells of a narrow product. A task is `share` rows of a loop nest."""

from collections.abc import Callable
from typing import Any

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Words, floats
from nnrun.engine.backends.cpu.jit.narrow_tiles import store_bfloat16, store_int16, store_uint8
from nnrun.engine.backends.cpu.jit.tiles import Tile, filled, load, load_first, store_first
from nnrun.engine.backends.cpu.kernels.functions import quantize, saturate
from nnrun.engine.backends.cpu.kernels.loops import offset_at


def _narrowing(convert: Any, store_narrow: Any, size: int) -> Callable[..., None]:
    """The kernel that stores `convert(x, scale, offset)` in numbers of `size` bytes, up to a whole cell."""

    def kernel(
        tile: Tile,
        task: int,
        scratch: Address,
        x: Address,
        y: Address,
        scale: Address,
        offset: Address,
        loops: Words,
        rows: int,
        share: int,
        length: int,
    ) -> None:
        v, whole = tile.vector, length & -tile.lanes
        left = length - whole
        scales, offsets = filled(v, floats(scale)[0]), filled(v, floats(offset)[0])
        for row in range(task * share, min((task + 1) * share, rows)):
            source, out = x + offset_at(loops, 0, row), y + offset_at(loops, 1, row)
            for i in range(0, whole, v.lanes):
                store_narrow(convert(load(v, source + i * 4, 0), scales, offsets), out + i * size)
            if left:
                store_narrow(convert(load_first(v, source + whole * 4, left), scales, offsets), scratch)
                store_first(load(v, scratch, 0), out + whole * size, (left * size + 3) >> 2)

    return kernel


@helper
def _quantized(x: Tile, scale: Tile, offset: Tile) -> Tile:
    return saturate(quantize(x, scale, offset), filled(x, 0), filled(x, 255))


to_uint8, to_int16 = _narrowing(_quantized, store_uint8, 1), _narrowing(_quantized, store_int16, 2)
to_bfloat16 = _narrowing(helper(lambda x, scale, offset: x), store_bfloat16, 2)
