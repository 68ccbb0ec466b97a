"""Copying elements of any type, by their size."""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, move_1, move_2, move_4, move_8
from nnrun.engine.backends.cpu.jit.tiles import Tile, load, load_first, spread, store, store_first


@helper
def copy_run(
    tile: Tile, source: Address, source_step: int, target: Address, target_step: int, count: int, item: int
) -> None:
    """Of `count` elements of `item` bytes, which lie the steps apart."""
    v, size, i = tile.vector, count * item, 0
    if target_step == item and source_step == item and size & 3 == 0:
        while i + v.lanes * 4 < size:
            store(load(v, source + i, 0), target + i, 0)
            i += v.lanes * 4
        store_first(load_first(v, source + i, (size - i) >> 2), target + i, (size - i) >> 2)
    elif target_step == 4 and item == 4 and source_step == 0:
        while i < count:
            store_first(spread(v, source, 0), target + i * 4, count - i)
            i += v.lanes
    elif item == 4:
        while i < count:
            move_4(source + i * source_step, target + i * target_step)
            i += 1
    else:
        while i < count:
            if item == 8:
                move_8(source + i * source_step, target + i * target_step)
            elif item == 2:
                move_2(source + i * source_step, target + i * target_step)
            else:
                move_1(source + i * source_step, target + i * target_step)
            i += 1
