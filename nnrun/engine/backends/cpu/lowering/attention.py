"""Attention, a band of queries at a time, so that the scores never leave the cache and are never stored whole."""

import numpy as np

from nnrun.engine.backends.cpu.lowering.builder import CpuBuilder
from nnrun.engine.backends.cpu.lowering.elementwise import dense_along
from nnrun.engine.backends.cpu.lowering.epilogue import Epilogue, per_channel
from nnrun.engine.backends.cpu.lowering.matrices import packed_operand
from nnrun.engine.backends.cpu.lowering.products import even_rows, gemm
from nnrun.engine.backends.cpu.lowering.rows import along_rows
from nnrun.engine.plan.memory import ceil_div, rounded_up
from nnrun.engine.plan.views import FLOAT, View
from nnrun.engine.planning.fusion import Attention, Fusion

#: Bytes of scores in a band, unless two tiles of rows need more.
BAND = 96 << 10


def attend(builder: CpuBuilder, fusion: Fusion) -> str | None:
    assert isinstance(fusion, Attention)
    (queries, keys), values, result = fusion.first.operands, fusion.nodes[-1].operands[1], fusion.result
    *batch, rows, length = scores_shape = builder.shape(fusion.first.outputs[0])
    depth, columns, tile = builder.shape(queries)[-1], builder.shape(result)[-1], builder.tile
    q = dense_along(builder, builder.view(queries), -1).broadcast((*batch, rows, depth))
    k, v = (packed_operand(builder, x, builder.shape(x)).broadcast(tuple(batch)) for x in (keys, values))
    zeros = per_channel(builder, 0, max(length, columns))
    mask = zeros.broadcast(scores_shape)
    if fusion.mask:
        given = builder.view(fusion.mask)
        mask = dense_along(builder, given.broadcast((*given.shape[:-1], length)), -1).broadcast(scores_shape)
    y = builder.output(result)

    most = min(max(BAND // (length * FLOAT), 2 * tile.rows), 16 * tile.rows)
    bands = ceil_div(rows, most)
    band = min(rounded_up(ceil_div(rows, bands), tile.rows), rows)
    # A column for each task: its index along each batch axis, and then its first row.
    places = np.indices((*batch, ceil_div(rows, band))).reshape(len(batch) + 1, -1)
    places[-1] *= band
    counts = np.minimum(rows - places[-1], band)

    def per_task(view: View, axes: int) -> View:
        return view.moved(np.array(view.strides[:axes], np.int64) @ places[:axes])

    with builder.chained(len(counts)):
        # Rows start on cache lines, and a little off the multiples of 4096 bytes at which they would evict each other.
        pitch = rounded_up(length, tile.width) | tile.width
        scores = builder.temporary((band, pitch)).sliced(1, 0, length)
        q, y, mask = (per_task(view, len(places)) for view in (q, y, mask))
        k, v = (per_task(view, len(batch)) for view in (k, v))
        into_scores = even_rows(band, q.strides[-2], scores.strides[0])
        # The spare columns of the last panel are computed too, which is quicker than masking them.
        gemm(
            builder, q, k, scores, Epilogue(zeros), into_scores, rounded_up(length, tile.width), depth, row_count=counts
        )
        mask = mask._replace(shape=scores.shape, strides=mask.strides[-2:])
        along_rows(builder, "rows.softmax", [scores, scores, mask], counts, mask=mask, scale=(float(fusion.factor),))
        into_result = even_rows(band, scores.strides[0], y.strides[-2])
        gemm(builder, scores, v, y, Epilogue(zeros), into_result, columns, length, row_count=counts)
    return f"attention {tile}"
