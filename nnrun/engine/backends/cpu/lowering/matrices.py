"""Matrix products."""

from collections.abc import Sequence

from nnrun.engine.backends.cpu.lowering.elementwise import copy, dense_along
from nnrun.engine.backends.cpu.lowering.epilogue import finish_of
from nnrun.engine.backends.cpu.lowering.narrow import Matrices, Narrowing, narrowing_for
from nnrun.engine.backends.cpu.lowering.products import Batches, Rows, gemm, panels
from nnrun.engine.plan.memory import ceil_div
from nnrun.engine.plan.views import Ints, View, dense_strides, with_shape
from nnrun.engine.planning.builder import Draft
from nnrun.engine.planning.fusion import Fusion
from nnrun.graph import Value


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
    if len(a.shape) >= len(b_shape) == 2 and draft.is_constant(right):
        weights = Matrices((right,), lambda w: w[None, None], "matrix")
        if narrowing := narrowing_for(draft, left, weights, (1, 1, *b_shape)):
            return narrow_product(draft, fusion, dense_along(draft, a, -1), narrowing)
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


def narrow_product(draft: Draft, fusion: Fusion, a: View, narrowing: Narrowing) -> str:
    """With one constant matrix on the right."""
    a, c = narrowing.applied_to(draft, a, -1), draft.output(fusion.result)
    finish = finish_of(draft, fusion, c.shape[-1])
    rows = Rows(c.shape[:-1], a.strides[:-1], c.strides[:-1], (finish.residual or c).strides[:-1])
    gemm(draft, a, narrowing.panels, c, finish, rows, c.shape[-1], a.shape[-1], cells=narrowing.cells)
    return narrowing.cells.naming(f"gemm {draft.tile}")
