"""The end of an SSD detector: from box offsets and class scores to a fixed number of detections."""

from collections.abc import Sequence

import numpy as np

from nnrun.api.builder.core import Core, layer
from nnrun.api.builder.graph_builder import GraphBuilder, Operand, Tensor

FLOAT32 = np.dtype(np.float32)


class Detection(Core):
    @layer
    def detection_post_process(
        self,
        offsets: Tensor,
        scores: Tensor,
        anchors: Operand,
        *,
        max_detections: int,
        score_threshold: float = 0,
        iou_threshold: float = 0.5,
        scales: Sequence[float] = (10, 10, 5, 5),
        regular_nms: bool = False,
        detections_per_class: int = 100,
        classes_per_detection: int = 1,
        name: str = "",
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Gives boxes (y1, x1, y2, x2), classes, scores and their count, best first and padded with zeros.

        Anchors, offsets and `scales` go y, x, height, width. The first of the scores is the background's. Regular NMS
        runs on each class. Fast NMS runs once, on each box's best score, and lists its `classes_per_detection` best.
        """
        g, anchors = self._g, self._g.like(offsets, anchors, "anchors")
        g.require(offsets.dtype == scores.dtype == FLOAT32, "the offsets and scores must be float32")
        g.require(
            (anchors.ndim, scores.ndim, len(scales)) == (2, 3, 4), "it needs 2-D anchors, 3-D scores and 4 scales"
        )
        g.require(min(max_detections, detections_per_class, classes_per_detection) > 0, "the limits must be positive")
        g.require_shape(anchors, (anchors.shape[0], 4), "the anchors")
        g.require_shape(offsets, (1, *anchors.shape), "the offsets")
        g.require_shape(scores, (1, anchors.shape[0], scores.shape[2]), "the scores")
        corners = _corners(g, g.Div(g.Squeeze(offsets, [0]), g.like(offsets, scales, "scales")), anchors)
        scores = g.Slice(g.Squeeze(scores, [0]), [1], [2**63 - 1], [1])
        # The operator wants scores above its threshold, while here one that equals it counts.
        thresholds = np.array([iou_threshold], FLOAT32), np.nextafter(np.array([score_threshold], FLOAT32), -np.inf)
        limit = int(max_detections)
        if regular_nms:
            kind, box, found = _survivors(g, corners, g.Transpose(scores), int(detections_per_class), thresholds, limit)
        else:
            best, kinds = g.TopK(scores, [int(classes_per_detection)], outputs=2)
            _, box, found = _survivors(g, corners, g.Transpose(g.Slice(best, [0], [1], [1])), limit, thresholds, limit)
            kind, repeats = g.Reshape(g.Gather(kinds, box), [-1]), np.arange(limit).repeat(classes_per_detection)
            box, found = g.Gather(box, repeats), g.Gather(found, repeats)
        score = g.GatherND(scores, g.Concat(g.Unsqueeze(box, [1]), g.Unsqueeze(kind, [1]), axis=1))
        found = g.Unsqueeze(found, [0])
        count = g.ReduceSum(g.Cast(found, to=FLOAT32), [1], keepdims=0)
        classes, score = g.Where(found, g.Cast(kind, to=FLOAT32), 0.0), g.Where(found, score, 0.0)
        return g.Where(g.Unsqueeze(found, [2]), g.Gather(corners, box), 0.0), classes, score, count


def _corners(g: GraphBuilder, offsets: Tensor, anchors: Tensor) -> Tensor:
    (shift, growth), (centre, size) = (g.Split(each, [2, 2], axis=1, outputs=2) for each in (offsets, anchors))
    centre, half = g.Add(g.Mul(shift, size), centre), g.Mul(g.Exp(growth), g.Mul(size, 0.5))
    return g.Concat(g.Sub(centre, half), g.Add(centre, half), axis=1)


def _survivors(
    g: GraphBuilder, corners: Tensor, scores: Tensor, per_class: int, thresholds: Sequence[np.ndarray], limit: int
) -> tuple[Tensor, Tensor, Tensor]:
    """For each of `limit` places, best first: a class, a box, and whether the place is taken at all."""
    scores = g.Unsqueeze(scores, [0])
    kept = g.NonMaxSuppression(g.Unsqueeze(corners, [0]), scores, [per_class], *thresholds)
    _, order = g.TopK(g.Pad(g.GatherND(scores, kept), [0, limit], -np.inf), [limit], outputs=2)
    rows = g.Gather(g.Pad(kept, [0, 0, limit, 0]), order)
    return g.Gather(rows, 1, axis=1), g.Gather(rows, 2, axis=1), g.Less(order, g.sizes(kept, 0, 1))
