"""Convolutions, channels-last."""

import itertools
import math
from typing import Any

import numpy as np

from nnrun.engine.backends.cpu.lowering.elementwise import copy, dense_along, fill_around
from nnrun.engine.backends.cpu.lowering.epilogue import Finish, finish_of
from nnrun.engine.backends.cpu.lowering.narrow import Matrices, Narrowing, narrowing_for
from nnrun.engine.backends.cpu.lowering.products import FLOATS, Batches, Cells, Rows, gemm, panels
from nnrun.engine.backends.cpu.lowering.sliding import slide
from nnrun.engine.plan.memory import rounded_up
from nnrun.engine.plan.views import FLOAT, View, ending_with
from nnrun.engine.planning.builder import Draft
from nnrun.engine.planning.fusion import Fusion, is_depthwise
from nnrun.engine.planning.placement import Margins, margins_of
from nnrun.graph import Array, Node, Value
from nnrun.ops.nn.transposed_convolution import transposed_windows
from nnrun.ops.nn.windows import Window, windows

#: Floats in the widest vector of any CPU.
MAX_LANES = 16


def geometry(draft: Draft, node: Node) -> list[Window] | None:
    """None for a convolution whose weights cannot be packed beforehand, or that crops its input."""
    x, w = node.operands[:2]
    if not draft.is_native(*node.inputs) or not draft.is_constant(*node.inputs[1:]):
        return None
    resolve = windows if node.op == "Conv" else transposed_windows
    axes = resolve(draft.shape(x)[2:], draft.shape(w)[2:], **node.attributes)
    return axes if all(axis.before >= 0 for axis in axes) else None


def image_output(draft: Draft, fusion: Fusion) -> tuple[View, Finish]:
    result = fusion.result
    shape = draft.shape(result)
    finish = finish_of(draft, fusion, shape[1])
    return draft.output(result, ending_with(1, len(shape))), finish


def depthwise(draft: Draft, fusion: Fusion) -> str | None:
    axes = geometry(draft, fusion.first) if is_depthwise(draft, fusion.first) else None
    if axes is None or len(axes) > 2:
        return None
    source = dense_along(draft, draft.view(fusion.input), 1)
    y, finish = image_output(draft, fusion)
    slide(draft, "weighted_sum", source, y, axes, finish, *depthwise_weights(draft, fusion))
    return "depthwise"


def direct(draft: Draft, fusion: Fusion) -> str | None:
    axes = geometry(draft, fusion.first)
    if axes is None:
        return None
    source = with_margins(draft, fusion.input, margins_of(axes))
    if narrowing := filter_narrowing(draft, fusion):
        source, weights, cells = narrowing.applied_to(draft, source, 1), narrowing.panels, narrowing.cells
    else:
        weights, cells = filter_panels(draft, fusion), FLOATS
    y, finish = image_output(draft, fusion)
    convolve(draft, source, weights, y, finish, fusion.first.attributes["group"], axes, cells=cells)
    return cells.naming(f"direct {draft.tile}")


def with_margins(draft: Draft, value: Value, margins: Margins) -> View:
    """The input channels-last, with zeros around it. Often its producer has left room for them."""
    x = draft.view(value)
    if all(max(pair) <= 0 for pair in margins):
        return dense_along(draft, x, 1)
    frame, inside = draft.placement.frame(value, margins)
    if inside != x:
        copy(draft, x, inside)
    fill_around(draft, frame, inside.shape, [0, 0, *(before for before, _ in margins)])
    return frame


def depthwise_weights(draft: Draft, fusion: Fusion) -> tuple[View, int]:
    """A row of channels for each cell of the kernel, and the rows' pitch."""
    w, channels = fusion.first.operands[1], draft.shape(fusion.input)[1]
    pitch = rounded_up(channels, MAX_LANES)
    view = draft.packed("depthwise", [w], lambda w: np.pad(w.reshape(channels, -1).T, [(0, 0), (0, pitch - channels)]))
    return view, pitch * FLOAT


def filter_panels(draft: Draft, fusion: Fusion) -> View:
    w, groups, width = fusion.first.operands[1], fusion.first.attributes["group"], draft.tile.width
    return draft.packed(("filters", groups, width), [w], lambda w: by_group(w, groups, width))


def filter_narrowing(draft: Draft, fusion: Fusion) -> Narrowing | None:
    w, groups = fusion.first.operands[1], fusion.first.attributes["group"]
    filters, depth, *kernel = draft.shape(w)
    by_filter = groups, filters // groups, depth, math.prod(kernel)
    weights = Matrices((w,), lambda w: w.reshape(by_filter).transpose(0, 3, 2, 1), ("filters", groups))
    return narrowing_for(draft, fusion.input, weights, (groups, *by_filter[:0:-1]))


def by_group(w: Array, groups: int, width: int) -> Array:
    by_cell = np.moveaxis(w, 1, -1).reshape(groups, len(w) // groups, -1)
    return panels(by_cell.swapaxes(1, 2), width)


def convolve(
    draft: Draft,
    x: View,
    weights: View,
    y: View,
    finish: Finish,
    groups: int,
    axes: list[Window],
    pixels: Any = None,
    cells: Cells = FLOATS,
) -> None:
    """`x` has its padding already. In a chain, `pixels` says how many of `y`'s each task has."""
    depth, filters, residual = x.shape[1] // groups, y.shape[1] // groups, finish.residual or y
    group_size = rounded_up(filters, draft.tile.width) * depth * math.prod(axis.kernel for axis in axes) * FLOAT
    inputs, outputs = [depth * FLOAT], [filters * FLOAT]
    batches = Batches([groups], a=inputs, c=outputs, residual=outputs, b=[group_size], bias=outputs)
    steps = [x.strides[0], *(stride * axis.stride for stride, axis in zip(x.strides[2:], axes))]
    rows = Rows(_without_channels(y.shape), steps, _without_channels(y.strides), _without_channels(residual.strides))

    offsets = [range(axis.kernel) for axis in axes]
    pitches = [stride * axis.dilation for stride, axis in zip(x.strides[2:], axes)]
    while offsets and pitches[-1] == depth * FLOAT:  # neighbouring pixels are one longer run
        depth *= len(offsets.pop())
        pitches.pop()
    taps = tuple(sum(k * pitch for k, pitch in zip(cell, pitches)) for cell in itertools.product(*offsets))
    gemm(draft, x, weights, y, finish, rows, filters, depth, batches, taps=taps, row_count=pixels, cells=cells)


def _without_channels(numbers: tuple[int, ...]) -> tuple[int, ...]:
    return numbers[:1] + numbers[2:]
