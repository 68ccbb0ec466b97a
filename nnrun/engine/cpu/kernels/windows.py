"""Windows that treat each channel alone: depthwise convolution and pooling, channels-last, in two dimensions.

The routine lists, for each output row and column, which cells of the window fall inside the input, so padding is
never read. An entry of such a list is `Ints`: the offset of the first such cell in the input and in the weights,
their number, and a float32 factor for the results in that row or column.
"""

from collections.abc import Callable
from typing import Any

from nnrun.engine.cpu.kernels.epilogue import activate, clamped, has_activation, is_uniform
from nnrun.engine.cpu.kernels.grids import offset_at
from nnrun.engine.cpu.kernels.lowering import helper
from nnrun.engine.cpu.kernels.machine import Address, Ints, floats, ints
from nnrun.engine.cpu.kernels.tiles import Tile, larger, load, load_first, store, store_first

X, Y, CHANNEL = range(3)
#: The bytes of an entry, and the place of its factor when it is read as floats.
ENTRY, FACTOR = 32, 6


def _sliding(combine: Any) -> Callable[..., None]:
    """The kernel that folds a window's cells into `start` with `combine(result, cell, weight)`."""

    @helper
    def window(result: Tile, x: Address, pitch: int, w: Address, heights: int, widths: int, steps: tuple) -> Tile:
        """Each row of the tile is a pixel, `pitch` bytes further in the input than the one before."""
        x_down, x_across, w_down, w_across = steps
        for down in range(heights):
            cell, weight = x + down * x_down, w + down * w_down
            for _ in range(widths):
                result = combine(result, load(result, cell, pitch), load(result, weight, 0))
                cell, weight = cell + x_across, weight + w_across
        return result

    @helper
    def finished(result: Tile, row: Address, column: Address, epilogue: Address) -> Tile:
        return clamped(result * (floats(row)[FACTOR] * floats(column)[FACTOR]), epilogue)

    def kernel(
        tile: Tile,
        task: int,
        scratch: Address,
        x: Address,
        y: Address,
        weights: Address,
        start: Address,
        epilogue: Address,
        grid: Ints,
        row_list: Address,
        column_list: Address,
        rows: int,
        columns: int,
        block_rows: int,
        channels: int,
        inner_first: int,
        inner_end: int,
        pitch: int,
        y_down: int,
        y_across: int,
        x_down: int,
        x_across: int,
        w_down: int,
        w_across: int,
    ) -> None:
        """A task is `block_rows` rows at one point of the grid. Columns from `inner_first` have whole windows."""
        batch, block = divmod(task, (rows - 1) // block_rows + 1)
        x, y, channel = x + offset_at(grid, X, batch), y + offset_at(grid, Y, batch), offset_at(grid, CHANNEL, batch)
        steps, v, tiled = (x_down, x_across, w_down, w_across), tile.vector, channels - channels % tile.width
        for index in range(block * block_rows, min((block + 1) * block_rows, rows)):
            row, position = row_list + index * ENTRY, 0
            while position < columns:
                many = inner_first <= position < inner_end and inner_end - inner_first >= tile.rows
                position = min(position, inner_end - tile.rows) if many else position  # the last tile overlaps
                column, out = column_list + position * ENTRY, y + index * y_down + position * y_across
                cells, w = x + ints(row)[0] + ints(column)[0], weights + channel + ints(row)[1] + ints(column)[1]
                heights, widths, count = ints(row)[2], ints(column)[2], tile.rows if many else 1
                for c in range(0, tiled * 4, tile.width * 4):
                    initial = start + channel + c
                    if many:
                        sums = window(load(tile, initial, 0), cells + c, pitch, w + c, heights, widths, steps)
                        store(finished(sums, row, column, epilogue), out + c, y_across)
                    else:
                        one = window(load(tile.row, initial, 0), cells + c, 0, w + c, heights, widths, steps)
                        store(finished(one, row, column, epilogue), out + c, 0)
                for c in range(tiled * 4, channels * 4, tile.lanes * 4):  # the channels that fill no tile
                    for pixel in range(count):
                        left, result = channels - c // 4, load(v, start + channel + c, 0)
                        for down in range(heights):
                            for across in range(widths):
                                at = cells + pixel * pitch + down * x_down + across * x_across + c
                                cell = load_first(v, at, left)
                                result = combine(result, cell, load(v, w + down * w_down + across * w_across + c, 0))
                        store_first(finished(result, row, column, epilogue), out + pixel * y_across + c, left)
                position += count
            if has_activation(epilogue):
                run = columns if is_uniform(epilogue) and y_across == channels * 4 else 1
                for position in range(0, columns, run):
                    activate(epilogue, y + index * y_down + position * y_across, channel, run * channels, scratch)

    return kernel


weighted_sum = _sliding(helper(lambda result, cell, weight: result + cell * weight))
maximum = _sliding(helper(lambda result, cell, _: larger(result, cell)))
