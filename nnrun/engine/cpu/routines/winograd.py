"""3x3 convolution by Winograd's method: transform the input, take 36 matrix products, and transform back."""

import contextlib
from typing import Any

import numpy as np

from nnrun.engine.cpu.routines.convolution import geometry, image_output
from nnrun.engine.cpu.routines.elementwise import dense_along, share_of
from nnrun.engine.cpu.routines.finish import Finish, per_channel
from nnrun.engine.cpu.routines.matrices import Batches, even_rows, gemm, panels
from nnrun.engine.draft import Draft
from nnrun.engine.fusion import Fusion
from nnrun.engine.memory import ceil_div, rounded_up
from nnrun.engine.views import FLOAT, View
from nnrun.graph import Array, format_shape

#: Takes three weights to the interpolation points of the kernel's transforms.
G = np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24
#: With fewer patches, fetching weights that are four times as large takes longer than the arithmetic saved.
MIN_PATCHES = 6
#: Up to this many bytes of transformed weights, a thread takes a band of patches through all three steps.
BANDED_WEIGHTS = 1 << 20


def winograd(draft: Draft, fusion: Fusion) -> str | None:
    node, tile = fusion.first, draft.tile
    x, w = node.operands[:2]
    axes, (filters, channels) = geometry(draft, node), draft.shape(w)[:2]
    if axes is None or [(axis.kernel, axis.stride, axis.dilation) for axis in axes] != [(3, 1, 1)] * 2:
        return None
    if node.attributes["group"] > 1 or channels % tile.lanes or filters % tile.lanes:
        return None
    down, across = (ceil_div(axis.count, 4) for axis in axes)
    patches, matrix = draft.shape(x)[0] * down * across, channels * rounded_up(filters, tile.width) * FLOAT
    if min(channels, filters) < 16 or patches < MIN_PATCHES or min(axis.count for axis in axes) < 3:
        usual = "no"
    else:
        usual = "banded" if 36 * matrix <= BANDED_WEIGHTS and patches >= 4 * tile.rows * draft.threads else "whole"
    question = f"winograd for {format_shape(draft.shape(x))} to {filters}"
    answer = draft.choose(question, *dict.fromkeys([usual, "banded", "whole", "no"]))
    if answer == "no":
        return None
    source = dense_along(draft, draft.view(x), 1)
    y, finish = image_output(draft, fusion)
    weights = draft.packed(("winograd", tile.width), [w], lambda w: _transformed(w, tile.width))
    zeros = per_channel(draft, 0, max(channels, filters))

    def image(view: View, top: int = 0, left: int = 0) -> tuple[int, ...]:
        return across, down, *view.shape[2:], view.strides[0], *view.strides[2:], top, left

    # The patches of each band. Unbanded, there is just one, and each step is shared between the threads.
    banded = answer == "banded"
    band = 2 * tile.rows if banded else patches
    firsts: Any = np.arange(0, patches, band) if banded else 0
    counts = np.minimum(patches - firsts, band) if banded else patches
    with draft.chained(np.size(firsts)) if banded else contextlib.nullcontext():
        # A spare cache line keeps the 36 matrices from competing for the same places in the cache.
        inputs, products = (draft.temporary((36, band * size + 16)) for size in (channels, filters))

        def transform(kernel: str, matrices: View, size: int, **arguments: Any) -> None:
            share = share_of(band, 36 * size, draft.threads)
            arguments |= {"first": firsts, "patches": counts, "share": share, "plane": matrices.strides[0]}
            draft.call(kernel, ceil_div(band, share), 500 * band * size, matrices=matrices, channels=size, **arguments)

        padding = axes[0].before, axes[1].before
        transform("winograd.transform_input", inputs, channels, x=source, image=image(source, *padding), zeros=zeros)
        points = Batches([36], a=inputs.strides[:1], c=products.strides[:1], residual=[0], b=[matrix], bias=[0])
        rows = even_rows(band, channels * FLOAT, filters * FLOAT)
        gemm(draft, inputs, weights, products, Finish(zeros), rows, filters, channels, points)
        transform(
            "winograd.transform_output",
            products,
            filters,
            y=y,
            image=image(y),
            bias=finish.bias,
            residual=finish.residual or 0,
            residual_image=image(finish.residual or y),
            epilogue=finish.epilogue,
        )
    return f"winograd {tile}"


def _transformed(w: Array, width: int) -> Array:
    filters, channels = w.shape[:2]
    points = np.kron(G, G).astype(np.float32) @ w.reshape(filters, channels, 9).transpose(2, 1, 0).reshape(9, -1)
    return panels(points.reshape(36, channels, filters), width)
