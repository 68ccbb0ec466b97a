"""A depthwise convolution and its pointwise neighbours, a band of rows at a time, with no tensor between them."""

from dataclasses import replace

import numpy as np

from nnrun.engine.cpu.routines.convolution import convolve, depthwise_weights, filter_panels, geometry, image_output
from nnrun.engine.cpu.routines.elementwise import dense_along
from nnrun.engine.cpu.routines.finish import Finish, finish_of
from nnrun.engine.cpu.routines.products import MAX_TASK_ROWS
from nnrun.engine.cpu.routines.sliding import ONE_CELL, slide
from nnrun.engine.draft import Draft
from nnrun.engine.fusion import Fusion, Separable
from nnrun.engine.memory import ceil_div
from nnrun.engine.views import FLOAT, View, ending_with
from nnrun.graph import Array, format_shape
from nnrun.ops.windows import Window

#: Bytes in a band of the depthwise result. A tensor of less than two for each thread stays in the cache anyway.
BAND = 64 << 10
#: Rows that neighbouring bands share are expanded twice. That pays once the tensor is too large for any cache.
EXPANDED_BAND, LARGE = 256 << 10, 4 << 20
CHANNELS_LAST = ending_with(1, 4)


def separable(draft: Draft, fusion: Fusion) -> str | None:
    assert isinstance(fusion, Separable)
    expand, middle, project = fusion.expand, fusion.depthwise, fusion.project
    axes = geometry(draft, middle.first)
    if axes is None or len(axes) != 2 or not all(geometry(draft, part.first) for part in (expand, project) if part):
        return None
    band = _band(draft, fusion, axes[0])
    if band is None:
        return None
    batch, channels, height, width = draft.shape(middle.result)
    # For each task: its image, its first row of the result, and its number of rows.
    images, bands = np.indices((batch, ceil_div(height, band))).reshape(2, -1)
    rows = bands * band
    counts = np.minimum(height - rows, band)

    def strip(view: View, first_rows: Array | int, count: int) -> View:
        return view.sliced(0, 0, 1).sliced(2, 0, count).moved(images * view.strides[0] + first_rows * view.strides[2])

    def pointwise(part: Fusion, x: View, y: View, finish: Finish, heights: Array) -> None:
        convolve(draft, x, filter_panels(draft, part), y, finish, 1, [ONE_CELL] * 2, heights * y.shape[3])

    x = dense_along(draft, draft.view(fusion.input), 1)
    y, last = image_output(draft, project)
    with draft.chained(len(rows)):
        image = strip(x, 0, x.shape[2])
        if expand:
            tops, ends = _rows_needed(axes[0], rows, counts)
            image = draft.temporary((1, channels, int((ends - tops).max()), x.shape[3]), CHANNELS_LAST)
            pointwise(expand, strip(x, tops, image.shape[2]), image, finish_of(draft, expand, channels), ends - tops)
            image = image.moved(-tops * image.strides[2])  # to where row 0 would be
        between = draft.temporary((1, channels, band, width), CHANNELS_LAST)
        finish, weights = finish_of(draft, middle, channels), depthwise_weights(draft, middle)
        slide(draft, "weighted_sum", image, between, axes, finish, *weights, band=(rows, counts))
        last = replace(last, residual=last.residual and strip(last.residual, rows, band))
        pointwise(project, between, strip(y, rows, band), last, counts)
    return f"{'bottleneck' if expand else 'separable'} {draft.tile}"


def _rows_needed(down: Window, rows: Array, counts: Array) -> tuple[Array, Array]:
    """The first and the end of the input rows under each band: at least one, even if it sees only padding."""
    tops = np.clip(rows * down.stride - down.before, 0, down.size - 1)
    return tops, np.clip((rows + counts - 1) * down.stride - down.before + down.span, tops + 1, down.size)


def _band(draft: Draft, fusion: Separable, down: Window) -> int | None:
    """Rows of the result for each task, or None if the parts are better run one by one."""
    batch, channels, height, width = shape = draft.shape(fusion.depthwise.result)
    source = draft.shape(fusion.input)
    if fusion.expand:
        row = channels * source[3] * FLOAT
        band = max((EXPANDED_BAND // row - down.span) // down.stride + 1, 2)
        worthwhile = batch * down.size * row > LARGE
    else:
        band = max(BAND // (width * channels * FLOAT), 1)
        worthwhile = batch * height >= 2 * band * draft.threads
    band = ceil_div(height, ceil_div(height, band))  # as many bands, but evenly high
    expanded_rows = min((band - 1) * down.stride + down.span, down.size) if fusion.expand else 0
    if max(band * width, expanded_rows * source[3]) > MAX_TASK_ROWS:
        return None
    question = f"bands for {len(fusion.nodes)} layers, {format_shape(source)} to {format_shape(shape)}"
    answers = ("yes", "no") if worthwhile else ("no", "yes")
    return band if draft.choose(question, *answers) == "yes" else None
