"""The smaller operators that come from OpenVINO IR: prior boxes, FakeQuantize and CTC decoding."""

from typing import Any

import numpy as np

from nnrun.graph import Value
from nnrun.ops import Emitter, cast
from nnrun.ops.vision.priors import Floats, PriorBox, PriorBoxClustered, aspect_ratios, centred_boxes, dense_boxes
from nnrun.transforms.decompose.pieces import count_to, dtype_of, filled, part, size_of, vector
from nnrun.transforms.decompose.table import decomposition


@decomposition("PriorBox")
def prior_box(g: Emitter, grid: Value, image: Value, **a: Any) -> Value | None:
    if grid.tensor.is_constant and image.tensor.is_constant:
        return g.constant(PriorBox(grid.tensor.array(), image.tensor.array(), **a))
    ratios = aspect_ratios(a["aspect_ratio"], a["flip"])
    dense = dense_boxes(a["fixed_size"], a["density"], a["fixed_ratio"] or ratios)
    centred = centred_boxes(
        a["min_size"], a["max_size"], ratios, a["scale_all_sizes"], a["min_max_aspect_ratios_order"]
    )
    cell, step = g.constant(dense + centred, np.float32), g.constant(a["step"], np.float32) if a["step"] else None
    if not a["scale_all_sizes"]:  # the sizes and the step are shares of the image's height
        if dense or a["max_size"]:
            return None
        height, rows = (cast(g, part(g, sizes, 0, 1), np.float32) for sizes in (image, grid))
        cell, step = g.Mul(cell, height), g.Div(height, rows) if a["step"] == -1 else step and g.Mul(step, height)
    boxes = _in_every_cell(g, cell, grid, image, step, a["offset"] if step else 0.5)
    if dense:
        free = [[np.inf] * 4] * len(centred)
        boxes = g.Max(boxes, -np.array([[0, 0, np.inf, np.inf]] * len(dense) + free, np.float32))
        boxes = g.Min(boxes, np.array([[np.inf, np.inf, 1, 1]] * len(dense) + free, np.float32))
    return _with_variances(g, boxes, a["variance"], a["clip"])


@decomposition("PriorBoxClustered")
def prior_box_clustered(g: Emitter, grid: Value, image: Value, **a: Any) -> Value:
    if grid.tensor.is_constant and image.tensor.is_constant:
        return g.constant(PriorBoxClustered(grid.tensor.array(), image.tensor.array(), **a))
    cell = g.constant([(-w / 2, -h / 2, w / 2, h / 2) for w, h in zip(a["width"], a["height"])], np.float32)
    steps = [a["step_w"] or a["step"], a["step_h"] or a["step"]] * 2
    boxes = _in_every_cell(g, cell, grid, image, g.constant(steps, np.float32) if any(steps) else None, a["offset"])
    return _with_variances(g, boxes, a["variance"], a["clip"])


def _in_every_cell(g: Emitter, cell: Value, grid: Value, image: Value, step: Value | None, offset: float) -> Value:
    """Boxes by row, column and place in the cell, as shares of the image's size."""
    rows, columns = (count_to(g, cast(g, part(g, grid, axis, axis + 1), np.int64)) for axis in (0, 1))
    ys, xs = g.Mul(g.Reshape(rows, [-1, 1, 1, 1]), [0, 1, 0, 1]), g.Mul(g.Reshape(columns, [-1, 1, 1]), [1, 0, 1, 0])
    grid, image = (cast(g, g.Gather(sizes, [1, 0, 1, 0]), np.float32) for sizes in (grid, image))
    centres = g.Mul(g.Add(cast(g, g.Add(ys, xs), np.float32), float(offset)), step or g.Div(image, grid))
    return g.Div(g.Add(centres, cell), image)


def _with_variances(g: Emitter, boxes: Value, variance: Floats, clip: int) -> Value:
    variances = g.Expand(np.array(variance or 0.1, np.float32), g.Shape(boxes))
    return g.Reshape(g.Concat(g.Clip(boxes, 0.0, 1.0) if clip else boxes, variances, axis=0), [2, -1])


@decomposition("FakeQuantize")
def fake_quantize(g: Emitter, x: Value, low: Value, high: Value, first: Value, last: Value, *, levels: int) -> Value:
    steps = float(levels - 1)
    share = g.Div(g.Round(g.Mul(g.Div(g.Sub(x, low), g.Sub(high, low)), steps)), steps)
    y = g.Where(g.Greater(x, g.Max(low, high)), last, g.Add(g.Mul(share, g.Sub(last, first)), first))
    return g.Where(g.LessOrEqual(x, g.Min(low, high)), first, y)


@decomposition("CTCGreedyDecoder")
def ctc_greedy_decoder(g: Emitter, scores: Value, mask: Value, *, ctc_merge_repeated: int) -> Value:
    def running_count(flags: Value) -> Value:
        return g.CumSum(cast(g, flags, np.int64), 0)

    steps, batch, classes = (size_of(g, scores, axis) for axis in range(3))
    best = g.ArgMax(scores, axis=2, keepdims=0)
    dropped = g.Or(g.Greater(running_count(g.Not(cast(g, mask, bool))), 0), g.Equal(best, g.Sub(classes, 1)))
    if ctc_merge_repeated:
        dropped = g.Or(dropped, g.Equal(best, part(g, g.Pad(best, [1, 0, 0, 0], -1), 0, -1, axis=0)))
    # What is dropped goes to a spare first row.
    rows = g.Where(dropped, 0, running_count(g.Not(dropped)))
    y = g.ScatterElements(filled(g, vector(g, g.Add(steps, 1), batch), -1, np.int64), rows, best, axis=0)
    y = g.Transpose(part(g, y, 1, g.Add(steps, 1), axis=0))
    return cast(g, g.Unsqueeze(y, [2, 3]), dtype_of(scores))
