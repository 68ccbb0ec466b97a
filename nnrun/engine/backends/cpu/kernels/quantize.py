"""Choosing a scale for a tensor."""

from nnrun.engine.backends.cpu.jit.machine import Address, floats
from nnrun.engine.backends.cpu.jit.tiles import (
    Tile,
    clamp,
    filled,
    if_less,
    larger,
    largest,
    load_first,
    nearest_integer,
    store,
    total,
)


def extent(tile: Tile, task: int, scratch: Address, x: Address, y: Address, size: int, share: int) -> None:
    """For each task's `share` of the floats, how far they reach below zero and above it."""
    low = high = spoilt = v = tile.vector
    end = min((task + 1) * share, size)
    for i in range(task * share, end, v.lanes):
        numbers = load_first(v, x + i * 4, end - i)
        low, high = if_less(numbers, low, numbers, low), if_less(high, numbers, numbers, high)
        spoilt = larger(spoilt, numbers - numbers)  # NaN if any number is not finite
    store(largest(-low) + total(spoilt), scratch, 0)
    store(largest(high), scratch + 64, 0)
    floats(y)[2 * task], floats(y)[2 * task + 1] = floats(scratch)[0], floats(scratch + 64)[0]


def uint8_grid(
    tile: Tile, task: int, scratch: Address, extents: Address, count: int, scale: Address, zero_point: Address
) -> None:
    """The scale and zero point that spread all those extents over 0 to 255."""
    below = above = v = tile.vector
    for i in range(count):
        below = larger(below, filled(v, floats(extents)[2 * i]))
        above = larger(above, filled(v, floats(extents)[2 * i + 1]))
    step = if_less(above + below, 1e-45, 1, (above + below) / 255)
    store(step, scratch, 0)
    store(if_less(0, below, clamp(nearest_integer(below / step), 0, 255), 0), scratch + 64, 0)
    floats(scale)[0], floats(zero_point)[0] = floats(scratch)[0], floats(scratch + 64)[0]
