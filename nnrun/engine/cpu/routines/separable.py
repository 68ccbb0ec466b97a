"""A depthwise convolution and its pointwise successor, a band of rows at a time, with no tensor between them."""

import numpy as np

from nnrun.engine.cpu.routines.convolution import convolve, depthwise_weights, filter_panels, geometry, image_output
from nnrun.engine.cpu.routines.elementwise import dense_along
from nnrun.engine.cpu.routines.finish import finish_of
from nnrun.engine.cpu.routines.sliding import slide
from nnrun.engine.draft import Draft
from nnrun.engine.fusion import Fusion, Separable
from nnrun.engine.views import FLOAT, View, ending_with
from nnrun.graph import format_shape

#: Bytes in a band. A tensor of less than two for each thread stays in the cache anyway.
BAND = 64 << 10


def separable(draft: Draft, fusion: Fusion) -> str | None:
    if not isinstance(fusion, Separable):
        return None
    first, second = fusion.depthwise, fusion.pointwise
    axes, plain = geometry(draft, first.first), geometry(draft, second.first)
    if axes is None or plain is None or len(axes) != 2:
        return None
    batch, channels, height, width = shape = draft.shape(first.result)
    band = max(BAND // (width * channels * FLOAT), 1)
    worthwhile = batch * height >= 2 * band * draft.threads
    if draft.choose(f"bands for separable {format_shape(shape)}", *["yes", "no"][:: 1 if worthwhile else -1]) == "no":
        return None
    band = -(-height // -(-height // band))
    images, rows = np.indices((batch, -(-height // band))).reshape(2, -1) * [[1], [band]]
    counts = np.minimum(height - rows, band)

    def part(view: View) -> View:
        return view.sliced(0, 0, 1).sliced(2, 0, band).moved(images * view.strides[0] + rows * view.strides[2])

    x = dense_along(draft, draft.view(first.input), 1)
    inner = finish_of(draft, first, channels)
    y, outer = image_output(draft, second)
    outer.residual = outer.residual and part(outer.residual)
    with draft.chained(len(rows)):
        between = draft.temporary((1, channels, band, width), ending_with(1, 4))
        image = x.sliced(0, 0, 1).moved(images * x.strides[0])
        slide(draft, "weighted_sum", image, between, axes, inner, *depthwise_weights(draft, first), band=(rows, counts))
        convolve(draft, between, filter_panels(draft, second), part(y), outer, 1, plain, counts * width)
    return f"separable {draft.tile}"
