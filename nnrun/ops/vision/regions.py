"""Operators on boxes: choosing among them, and pooling the features inside them."""

import math
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np

from nnrun.graph import Array, Dim, Ints, Shape, TensorType, differ
from nnrun.graph.limits import require_room
from nnrun.ops.core.operands import require_choice
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, in_float32, require
from nnrun.ops.vision.sampling import Tap, neighbours, weighted_reads


def _survivors(lows: Array, highs: Array, order: Array, threshold: float, limit: float) -> list[int]:
    """Go through the boxes in `order`, and keep each that no kept one overlaps by more than `threshold`."""
    areas = (highs - lows).prod(axis=1)
    kept: list[int] = []
    while order.size and len(kept) < limit:
        best, order = order[0], order[1:]
        kept.append(best)
        common = np.maximum(np.minimum(highs[best], highs[order]) - np.maximum(lows[best], lows[order]), 0).prod(axis=1)
        order = order[~(common / (areas[best] + areas[order] - common) > threshold)]  # 0 / 0 suppresses nothing
    return kept


@operator(dtype=np.int64)
@in_float32
def NonMaxSuppression(
    boxes: Array,
    scores: Array,
    max_per_class: Array | None = None,
    iou_threshold: Array | None = None,
    score_threshold: Array | None = None,
    *,
    center_point_box: int = 0,
) -> Array:
    limit, overlap, floor = (
        default if x is None or x.size == 0 else x.item()
        for x, default in ((max_per_class, 0), (iou_threshold, 0), (score_threshold, -np.inf))
    )
    a, b = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        a, b = a - b / 2, a + b / 2
    lows, highs = np.minimum(a, b), np.maximum(a, b)
    rows = []
    for item, label in np.ndindex(scores.shape[:2]):
        candidates = np.flatnonzero(scores[item, label] > floor)
        order = candidates[np.argsort(-scores[item, label, candidates], kind="stable")]
        rows += [(item, label, box) for box in _survivors(lows[item], highs[item], order, overlap, limit)]
    return np.array(rows, np.int64).reshape(-1, 3)


@NonMaxSuppression.shape
def suppression_shape(boxes: TensorType, scores: TensorType, *_: Any, **__: Any) -> Shape:
    if boxes.dims is not None and scores.dims is not None:
        fits = boxes.ndim == scores.ndim == 3 and not any(map(differ, boxes.shape, (*scores.shape[::2], 4)))
        require(fits, "it takes boxes as batch x boxes x 4, and scores as batch x classes x boxes")
    return Dim(), 3


@operator()
@in_float32
def RoiAlign(
    x: Array,
    rois: Array,
    batch_indices: Array,
    *,
    coordinate_transformation_mode: str = "half_pixel",
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
) -> Array:
    corners = rois.reshape(-1, 2, 2)[:, :, ::-1] * spatial_scale
    starts, extents = corners[:, 0], corners[:, 1] - corners[:, 0]
    starts, extents = (
        (starts - 0.5, extents) if coordinate_transformation_mode == "half_pixel" else (starts, np.maximum(extents, 1))
    )
    bins = (output_height, output_width)
    y = np.zeros((len(rois), x.shape[1], *bins), x.dtype)
    for region, item, start, extent in zip(y, batch_indices, starts, extents):
        samples = [sampling_ratio or math.ceil(length / count) for length, count in zip(extent, bins)]
        if min(samples) <= 0:
            continue
        require_room((len(region), *bins, *samples), x.dtype)
        lines = [
            s + (np.arange(n * k, dtype=x.dtype) + 0.5) * (e / (n * k))
            for s, e, n, k in zip(start, extent, bins, samples)
        ]
        axes = [_edge_tolerant(at.reshape(1, -1), n) for at, n in zip(np.meshgrid(*lines, indexing="ij"), x.shape[2:])]
        # ONNX's maximum is over the weighted corners of the samples, not over the interpolated samples.
        values = reduce(np.add if mode == "avg" else np.maximum, weighted_reads(x[item][None], axes))
        values = values[0].T.reshape(len(region), bins[0], samples[0], bins[1], samples[1])
        region[...] = values.mean((2, 4)) if mode == "avg" else values.max((2, 4))
    return y


def _edge_tolerant(at: Array, size: int) -> list[Tap]:
    """A sample up to one cell outside reads the edge, and one further out reads zero."""
    near = (at >= -1) & (at <= size)
    return [(np.minimum(cells, size - 1), weights * near) for cells, weights in neighbours(np.clip(at, 0, size - 1))]


@RoiAlign.shape
def roi_align_shape(
    x: TensorType,
    rois: TensorType,
    batch_indices: TensorType,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    **_: Any,
) -> Shape:
    require_choice(mode, ("avg", "max"), "mode")
    count = agree(_region_count(x, rois, 4), batch_indices.size, "the numbers of regions and batch indices")
    return count, x.shape[1], output_height, output_width


def _region_count(x: TensorType, rois: TensorType, columns: int) -> Any:
    fits = x.ndim == 4 and rois.ndim == 2 and not differ(rois.shape[1], columns)
    require(fits, f"it takes features of rank 4, and a row of {columns} numbers for each region")
    return rois.shape[0]


@operator(shape=lambda x, rois, *, pooled_shape, **_: (_region_count(x, rois, 5), x.shape[1], *pooled_shape))
@in_float32
def MaxRoiPool(x: Array, rois: Array, *, pooled_shape: Ints, spatial_scale: float = 1.0) -> Array:
    scaled = rois[:, 1:] * spatial_scale
    corners = np.trunc(scaled + np.copysign(0.5, scaled)).astype(int).tolist()
    y = np.zeros((len(rois), x.shape[1], *pooled_shape), x.dtype)
    for region, item, (left, top, right, bottom) in zip(y, rois[:, 0].astype(int), corners):
        for i, rows in enumerate(_bins(top, bottom, pooled_shape[0])):
            for j, columns in enumerate(_bins(left, right, pooled_shape[1])):
                cells = x[item, :, rows, columns]
                region[:, i, j] = cells.max((1, 2)) if cells.size else 0
    return y


def _bins(first: int, last: int, count: int) -> list[slice]:
    # In float32 as in Caffe, whose rounding decides which cells lie on a bin's edge.
    edges = np.arange(count + 1, dtype=np.float32) * np.float32(max(last - first + 1, 1) / count)
    return [slice(max(first + math.floor(a), 0), max(first + math.ceil(b), 0)) for a, b in pairwise(edges)]
