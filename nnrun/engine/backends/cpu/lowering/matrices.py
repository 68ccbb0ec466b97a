"""Matrix products."""

from collections.abc import Sequence

from nnrun.engine.backends.cpu.lowering.builder import CpuBuilder
from nnrun.engine.backends.cpu.lowering.elementwise import copy, dense_along
from nnrun.engine.backends.cpu.lowering.epilogue import epilogue_of
from nnrun.engine.backends.cpu.lowering.narrow import Matrices, Narrowing, narrowing_for
from nnrun.engine.backends.cpu.lowering.products import Batches, Rows, gemm, panels
from nnrun.engine.plan.memory import ceil_div
from nnrun.engine.plan.views import View, dense_strides, with_shape
from nnrun.engine.planning.fusion import Fusion
from nnrun.graph import Ints, Value


def packed_operand(builder: CpuBuilder, value: Value, shape: Ints) -> View:
    """The right-hand matrices in panels. The view's shape and strides are those of the batch axes."""
    *batch, depth, columns = shape
    width = builder.tile.width
    layout = *batch, ceil_div(columns, width), depth, width
    if builder.is_constant(value):
        view = builder.packed(("panels", width), [value], lambda array: panels(array.reshape(shape), width))
    else:
        source, view = with_shape(builder.view(value), shape), builder.temporary(layout)
        rank, (full, rest) = len(batch), divmod(columns, width)
        # The full panels, and then a narrow one. Its spare columns hold anything, and give results that nobody reads.
        for first, count, size in (0, full, width), (full, 1, rest):
            if count and size:
                part = with_shape(source.sliced(-1, first * width, count * size), (*batch, depth, count, size))
                target = view.sliced(-3, first, count).sliced(-1, 0, size)
                copy(builder, part.transposed((*range(rank), rank + 1, rank, rank + 2)), target)
    return view._replace(shape=tuple(batch), strides=dense_strides(layout)[:-3])


def matmul(builder: CpuBuilder, fusion: Fusion) -> str | None:
    left, right = fusion.first.operands
    if not builder.is_static_f32(right):
        return None
    a, b_shape = builder.view(left), builder.shape(right)
    if len(a.shape) >= len(b_shape) == 2 and builder.is_constant(right):
        weights = Matrices((right,), lambda w: w[None, None], "matrix")
        if narrowing := narrowing_for(builder, left, weights, (1, 1, *b_shape)):
            return narrow_product(builder, fusion, dense_along(builder, a, -1), narrowing)
    # A vector is one row on the left, and one column on the right.
    a = dense_along(builder, a if len(a.shape) > 1 else with_shape(a, (1, *a.shape)), -1)
    b_shape = b_shape if len(b_shape) > 1 else (*b_shape, 1)
    b = packed_operand(builder, right, b_shape)
    batch = builder.shape(fusion.result)[: max(len(a.shape), len(b_shape)) - 2]
    (rows, depth), columns = a.shape[-2:], b_shape[-1]
    epilogue = epilogue_of(builder, fusion, columns)
    c = with_shape(builder.output(fusion.result), (*batch, rows, columns))
    a, b, residual = a.broadcast((*batch, rows, depth)), b.broadcast(batch), epilogue.residual or c

    # Batch axes along which B stays the same are just more rows.
    varying = [axis for axis, stride in enumerate(b.strides) if stride]
    steady = [axis for axis in range(len(batch) + 1) if axis not in varying]

    def along(axes: list[int], *views: View) -> list[Sequence[int]]:
        return [[c.shape[axis] for axis in axes], *([view.strides[axis] for axis in axes] for view in views)]

    batches = Batches._make([*along(varying, a, c, residual, b), [0] * len(varying)])
    gemm(builder, a, b, c, epilogue, Rows(*along(steady, a, c, residual)), columns, depth, batches)
    return f"gemm {builder.tile}"


def narrow_product(builder: CpuBuilder, fusion: Fusion, a: View, narrowing: Narrowing) -> str:
    """With one constant matrix on the right."""
    a, c = narrowing.applied_to(builder, a, -1), builder.output(fusion.result)
    epilogue = epilogue_of(builder, fusion, c.shape[-1])
    rows = Rows(c.shape[:-1], a.strides[:-1], c.strides[:-1], (epilogue.residual or c).strides[:-1])
    gemm(builder, a, narrowing.panels, c, epilogue, rows, c.shape[-1], a.shape[-1], gemm_type=narrowing.gemm_type)
    return narrowing.gemm_type.naming(f"gemm {builder.tile}")
