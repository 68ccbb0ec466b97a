"""Pooling, and reductions that keep the innermost axis."""

import math

import numpy as np

from nnrun.engine.backends.cpu.lowering.builder import CpuBuilder
from nnrun.engine.backends.cpu.lowering.elementwise import dense_along
from nnrun.engine.backends.cpu.lowering.epilogue import Epilogue, per_channel
from nnrun.engine.backends.cpu.lowering.sliding import slide
from nnrun.engine.plan.views import View, ending_with, merged_axes, with_shape
from nnrun.engine.planning.fusion import Fusion
from nnrun.graph import Array, Node
from nnrun.ops.nn.pooling import cells_counted
from nnrun.ops.nn.windows import Window, windows

REDUCTIONS = ("GlobalAveragePool", "GlobalMaxPool", "ReduceMax", "ReduceMean", "ReduceSum")
#: Longer sums are left to NumPy, which adds pairwise and so loses less.
MAX_SUM = 1 << 16


def pool_geometry(builder: CpuBuilder, node: Node) -> list[Window] | None:
    """None for windows that the kernels cannot take."""
    axes = windows(builder.shape(node.operands[0])[2:], node.attributes["kernel_shape"], **node.attributes)
    return axes if len(axes) <= 2 and all(axis.before >= 0 and axis.after >= 0 for axis in axes) else None


def pool(builder: CpuBuilder, fusion: Fusion) -> str | None:
    node, x, axes = fusion.first, fusion.input, pool_geometry(builder, fusion.first)
    if axes is None:
        return None
    factors: list[Array | float] = [1, 1]
    if node.op == "AveragePool":
        factors = [1 / np.maximum(cells_counted(axis, node.attributes["count_include_pad"]), 1) for axis in axes]
    source = dense_along(builder, builder.view(x), 1)
    return _fold(
        builder, node, source, builder.output(node.outputs[0], ending_with(1, len(source.shape))), axes, factors
    )


def reduced_axes(builder: CpuBuilder, node: Node) -> list[int]:
    """Empty if they are not known, or if there are none."""
    rank = len(builder.shape(node.operands[0]))
    if node.op.startswith("Global"):
        return list(range(2, rank))
    if not builder.is_constant(*node.operands[1:]):
        return []
    given = [axis % rank for axes in node.operands[1:] for axis in builder.array(axes).ravel().tolist()]
    return sorted(set(given)) if given or node.attributes["noop_with_empty_axes"] else list(range(rank))


def reduce_across(builder: CpuBuilder, fusion: Fusion) -> str | None:
    """As one window over the reduced axes, with the innermost axis for channels and all others for the batch."""
    node, reduced = fusion.first, reduced_axes(builder, fusion.first)
    if not reduced or not builder.is_in_buffer(fusion.input):  # then NumPy reduces it without a copy
        return None
    x = builder.view(fusion.input)
    inner, cells = x.order[-1], math.prod(x.shape[axis] for axis in reduced)
    if inner in reduced or not x.is_dense_along(inner) or cells > MAX_SUM:
        return None
    outer = [axis for axis in range(len(x.shape)) if axis not in reduced and axis != inner]
    window = merged_axes([x.shape[axis] for axis in reduced], [x.strides[axis] for axis in reduced])
    batch = [[x.shape[axis], x.strides[axis]] for axis in outer if x.shape[axis] > 1]
    if len(window) > 2 or len(batch) > 1:  # batch axes are not merged, since the result may have gaps between them
        return None
    (count, step), (width, across), (height, down) = *(batch or [[1, 0]]), *[*window, [1, 0], [1, 0]][:2]
    source = View(x.buffer, x.offset, (count, x.shape[inner], height, width), (step, x.strides[inner], down, across))

    rank, kept = len(builder.shape(fusion.result)), tuple(1 if a in reduced else size for a, size in enumerate(x.shape))
    innermost = inner if rank == len(kept) else inner - sum(axis < inner for axis in reduced)
    y = with_shape(builder.output(fusion.result, ending_with(innermost, rank)), kept)
    y = with_shape(y.transposed([*outer, inner, *reduced]), (count, x.shape[inner], 1, 1))
    axes = [Window(size, size, 1, 1, 0, 0, 1) for size in (height, width)]
    factor = 1 / cells if node.op in ("GlobalAveragePool", "ReduceMean") else 1
    return _fold(builder, node, source, y, axes, [factor, 1])


def _fold(builder: CpuBuilder, node: Node, x: View, y: View, axes: list[Window], factors: list[Array | float]) -> str:
    kernel, start = ("maximum", -math.inf) if "Max" in node.op else ("weighted_sum", 0)
    epilogue, ones = Epilogue(per_channel(builder, start, x.shape[1])), per_channel(builder, 1, x.shape[1])
    slide(builder, kernel, x, y, axes, epilogue, ones, factors=factors)
    return "window"
