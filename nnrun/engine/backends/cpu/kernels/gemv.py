"""The matrix kernel for so few rows that a tile would mostly repeat them. It takes what `gemm.float32` does."""

from nnrun.engine.backends.cpu.jit.machine import Address, Words, quotient
from nnrun.engine.backends.cpu.jit.tiles import Tile, load, load_first, spread, store, store_first
from nnrun.engine.backends.cpu.kernels.epilogue import activate, clamped, has_activation
from nnrun.engine.backends.cpu.kernels.gemm import CHANNEL, RESIDUAL, A, B, C
from nnrun.engine.backends.cpu.kernels.loops import offset_at


def float32(
    tile: Tile,
    task: int,
    scratch: Address,
    a: Address,
    b: Address,
    c: Address,
    bias: Address,
    residual: Address,
    epilogue: Address,
    batch_loops: Words,
    row_loops: Words,
    rows: int,
    columns: int,
    taps: Words,
    tap_count: int,
    depth: int,
    block_columns: int,
) -> None:
    """A task is all rows of `block_columns` columns."""
    blocks, v, pitch = quotient(columns - 1, block_columns) + 1, tile.vector, tile.width * 4
    batch = quotient(task, blocks)
    first = (task - batch * blocks) * block_columns
    end, channel = min(first + block_columns, columns), offset_at(batch_loops, CHANNEL, batch)
    for column in range(first, end, tile.width):
        for row in range(rows):
            source = a + offset_at(batch_loops, A, batch) + offset_at(row_loops, A, row)
            weights = b + offset_at(batch_loops, B, batch) + column * tap_count * depth * 4
            p = q = r = s = tile.row  # four sums hide the latency of addition
            for tap in range(tap_count):
                x, last = source + taps[tap], source + taps[tap] + 4 * depth
                while x + 16 <= last:
                    p += spread(p, x, 0) * load(p, weights, 0)
                    q += spread(p, x + 4, 0) * load(p, weights + pitch, 0)
                    r += spread(p, x + 8, 0) * load(p, weights + 2 * pitch, 0)
                    s += spread(p, x + 12, 0) * load(p, weights + 3 * pitch, 0)
                    x, weights = x + 16, weights + 4 * pitch
                while x < last:
                    p += spread(p, x, 0) * load(p, weights, 0)
                    x, weights = x + 4, weights + pitch
            store(p + q + (r + s), scratch, 0)

            out = c + offset_at(batch_loops, C, batch) + offset_at(row_loops, C, row)
            added = residual + offset_at(batch_loops, RESIDUAL, batch) + offset_at(row_loops, RESIDUAL, row)
            for at in range(column, min(column + tile.width, end), v.lanes):
                sums = load(v, scratch + (at - column) * 4, 0) + load(v, bias + channel + at * 4, 0)
                if residual:
                    sums += load_first(v, added + at * 4, end - at)
                store_first(clamped(sums, epilogue), out + at * 4, end - at)
            if column + tile.width >= end and has_activation(epilogue):
                activate(epilogue, out + first * 4, channel + first * 4, end - first, scratch)
