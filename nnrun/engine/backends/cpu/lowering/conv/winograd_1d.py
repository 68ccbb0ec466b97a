"""1-D convolution by Winograd's method: 8 products give 6 outputs of a kernel of 3, or 4 outputs of a kernel of 5.

A longer kernel is cut into pieces of 4, the last of up to 5. Each piece meets the inputs that the one before it meets
in the next patch, so they all share one transform.
"""

import functools

import numpy as np

from nnrun.engine.backends.cpu.lowering.conv.convolution import geometry, image_output
from nnrun.engine.backends.cpu.lowering.conv.patches import bands_of, can_transform, chosen_form
from nnrun.engine.backends.cpu.lowering.elementwise import dense_along
from nnrun.engine.backends.cpu.lowering.epilogue import per_channel
from nnrun.engine.backends.cpu.lowering.products import panels
from nnrun.engine.plan.memory import ceil_div, rounded_up
from nnrun.engine.plan.views import FLOAT, View
from nnrun.engine.planning.builder import PlanBuilder
from nnrun.engine.planning.fusion import Fusion
from nnrun.graph import Array

#: The finite points, and the factor of each that the kernel's transform of the input leaves to the weights.
POINTS = np.array([0, 1, -1, 2, -2, 1 / 2, -1 / 2])
FACTORS = np.array([1, -2 / 9, -2 / 9, 1 / 90, 1 / 90, 32 / 45, 32 / 45])
#: Bytes of a band's transformed inputs and products.
BAND = 96 << 10


def winograd_1d(builder: PlanBuilder, fusion: Fusion) -> str | None:
    node, tile = fusion.first, builder.tile
    x, w = node.operands[:2]
    axes, groups = geometry(builder, node), node.attributes["group"]
    if axes is None or len(axes) > 1 or axes[0].kernel < 3 or axes[0].stride > 1 or not can_transform(builder, fusion):
        return None
    (axis,), (batch, channels, _), (filters, depth, _) = axes, builder.shape(x), builder.shape(w)
    outputs, pieces = (6, 1) if axis.kernel == 3 else (4, ceil_div(axis.kernel - 1, 4))
    # Each sequence has spare patches at its end, for the later pieces to read.
    useful, spare = ceil_div(axis.count, outputs * axis.dilation) * axis.dilation, (pieces - 1) * axis.dilation
    patches, columns = batch * (useful + spare) - spare, filters // groups
    matrix = pieces * depth * rounded_up(columns, tile.width) * FLOAT
    saves = 8 * pieces * patches < 0.7 * batch * axis.count * axis.kernel and depth >= 32
    form = chosen_form(builder, fusion, saves, patches, 8 * groups * matrix)
    if form == "no":
        return None
    source = dense_along(builder, builder.view(x), 1)
    y, epilogue = image_output(builder, fusion)
    how = outputs, pieces, groups, tile.width
    weights = builder.packed(("winograd", *how), [w], functools.partial(_transformed, *how))
    zeros = per_channel(builder, 0, max(channels, filters))

    def line(view: View, before: int = 0) -> tuple[int, ...]:
        return useful + spare, axis.dilation, outputs, view.shape[2], view.strides[0], view.strides[2], before

    size = min(max(BAND // (8 * (channels + filters) * FLOAT), 4 * spare, 4 * tile.rows), 32 * tile.rows)
    with bands_of(builder, patches, size - size % tile.rows if form == "banded" else None) as band:
        inputs, products = band.matrices(8, channels, spare), band.matrices(8, filters)
        kernel = "winograd_1d.transform_input"
        band.transform(kernel, inputs, channels, spare, x=source, line=line(source, axis.before), zeros=zeros)
        taps = tuple(piece * axis.dilation * channels * FLOAT for piece in range(pieces))
        band.multiply(inputs, weights, products, groups, depth, columns, taps)
        band.transform(
            "winograd_1d.transform_output",
            products,
            filters,
            y=y,
            line=line(y),
            bias=epilogue.bias,
            residual=epilogue.residual or 0,
            residual_line=line(epilogue.residual or y),
            epilogue=epilogue.activation,
        )
    return f"winograd {tile}"


def _transformed(outputs: int, pieces: int, groups: int, width: int, w: Array) -> Array:
    """In panels, by point and group."""
    filters, depth, kernel = w.shape
    length = 9 - outputs
    to_points = np.vstack([FACTORS[:, None] * POINTS[:, None] ** np.arange(length), np.eye(length)[-1]])
    cut = np.zeros((pieces, length, filters, depth), np.float32)
    for cell in range(kernel):
        piece = min(cell // outputs, pieces - 1)
        cut[piece, cell - piece * outputs] = w[:, :, cell]
    points = (to_points.astype(np.float32) @ cut.reshape(pieces, length, -1)).reshape(pieces, 8, groups, -1, depth)
    return panels(points.transpose(1, 2, 0, 4, 3).reshape(8, groups, pieces * depth, -1), width)
