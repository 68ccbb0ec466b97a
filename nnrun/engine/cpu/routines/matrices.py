"""Matrix products, and the blocking of the kernel that convolutions share with them."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from nnrun.engine.cpu.routines.elementwise import copy, dense_along
from nnrun.engine.cpu.routines.finish import Finish, finish_of
from nnrun.engine.cpu.threads import SCRATCH
from nnrun.engine.draft import Draft
from nnrun.engine.fusion import Fusion
from nnrun.engine.memory import ceil_div
from nnrun.engine.views import FLOAT, Ints, View, dense_strides, grid, with_shape
from nnrun.graph import Array, Value

#: Bytes of A that a task keeps in the second-level cache while panels of B pass by.
A_BLOCK = 192 << 10
#: Each panel serves at least the first number of tiles, even if A then has to come from further away.
BLOCK_TILES = 16, 42
#: Small tasks even out threads that run at different speeds.
TASKS_PER_THREAD = 12
#: The most operations that are not worth sharing between threads.
MIN_TASK = 1 << 16
#: A task lists where its rows lie in the thread's scratch memory: 8 bytes each for A, C and the residual.
MAX_TASK_ROWS = SCRATCH // 32


class Rows(NamedTuple):
    """The axes that make up a product's rows, and each operand's strides along them."""

    shape: Sequence[int]
    a: Sequence[int]
    c: Sequence[int]
    residual: Sequence[int]


class Batches(NamedTuple):
    """Likewise the axes along which B changes."""

    shape: Sequence[int] = ()
    a: Sequence[int] = ()
    c: Sequence[int] = ()
    residual: Sequence[int] = ()
    b: Sequence[int] = ()
    bias: Sequence[int] = ()


def even_rows(count: int, a_pitch: int, c_pitch: int) -> Rows:
    """Those of plain matrices, without a residual."""
    return Rows([count], [a_pitch], [c_pitch], [0])


def panels(matrices: Array, width: int) -> Array:
    """[..., depth, columns] as [..., panel, depth, width], filled up with zeros."""
    *lead, depth, columns = matrices.shape
    if columns % width:
        matrices = np.pad(matrices, [(0, 0)] * (len(lead) + 1) + [(0, -columns % width)])
    return matrices.reshape(*lead, depth, -1, width).swapaxes(-2, -3)


def packed_operand(draft: Draft, value: Value, shape: Ints) -> View:
    """The right-hand matrices in panels. The view's shape and strides are those of the batch axes."""
    *batch, depth, columns = shape
    width = draft.tile.width
    layout = *batch, ceil_div(columns, width), depth, width
    if draft.is_constant(value):
        view = draft.packed(("panels", width), [value], lambda array: panels(array.reshape(shape), width))
    else:
        source, view = with_shape(draft.view(value), shape), draft.temporary(layout)
        rank, (full, rest) = len(batch), divmod(columns, width)
        # The full panels, and then a narrow one. Its spare columns hold anything, and give results that nobody reads.
        for first, count, size in (0, full, width), (full, 1, rest):
            if count and size:
                part = with_shape(source.sliced(-1, first * width, count * size), (*batch, depth, count, size))
                target = view.sliced(-3, first, count).sliced(-1, 0, size)
                copy(draft, part.transposed((*range(rank), rank + 1, rank, rank + 2)), target)
    return view._replace(shape=tuple(batch), strides=dense_strides(layout)[:-3])


def matmul(draft: Draft, fusion: Fusion) -> str | None:
    left, right = fusion.first.operands
    if not draft.is_native(right):
        return None
    a, b_shape = draft.view(left), draft.shape(right)
    # A vector is one row on the left, and one column on the right.
    a = dense_along(draft, a if len(a.shape) > 1 else with_shape(a, (1, *a.shape)), -1)
    b_shape = b_shape if len(b_shape) > 1 else (*b_shape, 1)
    b = packed_operand(draft, right, b_shape)
    batch = draft.shape(fusion.result)[: max(len(a.shape), len(b_shape)) - 2]
    (rows, depth), columns = a.shape[-2:], b_shape[-1]
    finish = finish_of(draft, fusion, columns)
    c = with_shape(draft.output(fusion.result), (*batch, rows, columns))
    a, b, residual = a.broadcast((*batch, rows, depth)), b.broadcast(batch), finish.residual or c

    # Batch axes along which B stays the same are just more rows.
    varying = [axis for axis, stride in enumerate(b.strides) if stride]
    steady = [axis for axis in range(len(batch) + 1) if axis not in varying]

    def along(axes: list[int], *views: View) -> list[Sequence[int]]:
        return [[c.shape[axis] for axis in axes], *([view.strides[axis] for axis in axes] for view in views)]

    batches = Batches._make([*along(varying, a, c, residual, b), [0] * len(varying)])
    gemm(draft, a, b, c, finish, Rows(*along(steady, a, c, residual)), columns, depth, batches)
    return f"gemm {draft.tile}"


def gemm(
    draft: Draft,
    a: View,
    b: View,
    c: View,
    finish: Finish,
    rows: Rows,
    columns: int,
    depth: int,
    batches: Batches | None = None,
    *,
    taps: Ints = (0,),
    row_count: Any = None,
    scale: View | None = None,
) -> None:
    """C = finish(A @ B), where a row of A is `depth` floats at each of the `taps`, and B is in panels.

    In a chain, `row_count` says how many of the rows each task has. With a `scale`, A and B hold pairs of int16.
    """
    batches = batches or Batches()
    count, height, steps = math.prod(batches.shape), math.prod(rows.shape), len(taps) * depth
    block_rows, block_columns = _blocks(draft, count, height, columns, steps)
    if row_count is not None:
        block_rows = height
    assert block_rows <= MAX_TASK_ROWS
    draft.call(
        "gemm.float32" if scale is None else "gemm.int16",
        tasks=count * ceil_div(height, block_rows) * ceil_div(columns, block_columns),
        work=2 * count * height * columns * steps,
        a=a,
        b=b,
        c=c,
        scale=scale or 0,
        bias=finish.bias,
        residual=finish.residual or 0,
        epilogue=finish.epilogue,
        batch_grid=grid(*batches),
        row_grid=grid(*rows),
        rows=height if row_count is None else row_count,
        columns=columns,
        taps=taps,
        tap_count=len(taps),
        depth=depth,
        block_rows=block_rows,
        block_columns=block_columns,
        # Threads split the larger operand between them, and all read the other.
        rows_outermost=int(height * depth > columns * steps),
    )


def _blocks(draft: Draft, count: int, rows: int, columns: int, steps: int) -> tuple[int, int]:
    """The rows and columns of a task: few enough rows for the cache, and enough tasks for the threads."""
    tile, (fewest, most) = draft.tile, BLOCK_TILES
    panel_count, tile_count = ceil_div(columns, tile.width), ceil_div(rows, tile.rows)
    tiles = min(max(A_BLOCK // (tile.rows * steps * FLOAT), fewest), most)
    if tile_count > 4:
        question = f"tiles per block for {count} of {rows}x{steps} by {steps}x{columns}"
        tiles = int(draft.choose(question, *map(str, dict.fromkeys([tiles, 4, fewest, most]))))
    # The blocks to cut each product into: by rows as the cache demands, or further if it is tall, and then by columns.
    worthwhile = 2 * count * rows * columns * steps // MIN_TASK + 1
    wanted = ceil_div(min(TASKS_PER_THREAD * draft.threads, worthwhile), count) if draft.threads > 1 else 1
    row_blocks = ceil_div(tile_count, tiles)
    if rows > columns:
        row_blocks = max(row_blocks, min(wanted, tile_count // 4))
    column_blocks = min(ceil_div(wanted, row_blocks), panel_count)
    return ceil_div(tile_count, row_blocks) * tile.rows, ceil_div(panel_count, column_blocks) * tile.width
