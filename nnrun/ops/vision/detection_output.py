"""The last layer of a single-shot detector. Inputs and attributes are those of OpenVINO IR."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Shape, Size, TensorType, differ
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, in_float32, require

CORNER, CENTER_SIZE = "caffe.PriorBoxParameter.CORNER", "caffe.PriorBoxParameter.CENTER_SIZE"
#: Candidates are compared this many at a time, best first, so those beyond `keep_top_k` are seldom looked at.
BLOCK = 128


@operator()
@in_float32
def DetectionOutput(
    locations: Array,
    scores: Array,
    priors: Array,
    objectness: Array | None = None,
    refinements: Array | None = None,
    *,
    background_label_id: int = 0,
    clip_after_nms: int = 0,
    clip_before_nms: int = 0,
    code_type: str = CORNER,
    confidence_threshold: float = 0.0,
    decrease_label_id: int = 0,
    input_height: int = 1,
    input_width: int = 1,
    keep_top_k: int,
    nms_threshold: float,
    normalized: int = 0,
    objectness_score: float = 0.0,
    share_location: int = 1,
    top_k: int = -1,
    variance_encoded_in_target: int = 0,
) -> Array:
    """Rows of image, label, score, x1, y1, x2, y2, in order of image, label and falling score.

    If there is room, a row that starts with -1 ends them, and zeros follow. The last two inputs are RefineDet's.
    """
    batch, count = len(scores), priors.shape[2] // (4 if normalized else 5)
    scores = scores.reshape(batch, count, -1)
    classes = scores.shape[2]
    if objectness is not None:
        scores = np.where(objectness.reshape(batch, count, 2)[..., 1:] < objectness_score, 0, scores)
    # Priors in pixels have a fifth number in front, the index of their image.
    anchors = priors[:, 0].reshape(len(priors), count, -1)[..., -4:]
    anchors = anchors if normalized else anchors / np.array([input_width, input_height] * 2, priors.dtype)
    variances = None if variance_encoded_in_target else priors[:, 1, : 4 * count].reshape(-1, count, 4)
    moves = [x.reshape(batch, count, -1, 4) for x in (refinements, locations) if x is not None]

    def decode(image: int, prior: Array, label: Array) -> Array:
        boxes = anchors[image % len(anchors), prior]
        spread = 1 if variances is None else variances[image % len(anchors), prior]
        for move in moves:
            boxes = _moved(boxes, move[image, prior, 0 if share_location else label] * spread, code_type)
            boxes = boxes.clip(0, 1) if clip_before_nms else boxes
        return boxes

    rows = np.zeros((batch * rows_per_image(count, classes, keep_top_k, top_k), 7), locations.dtype)
    candidates = _best_class_of_each_prior if decrease_label_id else _best_priors_of_each_class
    filled = 0
    for image, table in enumerate(scores):
        prior, label = candidates(table, background_label_id, confidence_threshold, top_k)
        prior, label, boxes = _suppress(prior, label, partial(decode, image), nms_threshold, keep_top_k)
        boxes = boxes.clip(0, 1) if clip_after_nms else boxes
        found = np.column_stack([np.full(len(label), image), label - decrease_label_id, table[prior, label], boxes])
        rows[filled : filled + len(found)] = found[label.argsort(kind="stable")]
        filled += len(found)
    rows[filled : filled + 1, 0] = -1
    return rows[None, None]


@DetectionOutput.shape
def detection_shape(
    locations: TensorType,
    scores: TensorType,
    priors: TensorType,
    objectness: TensorType | None = None,
    refinements: TensorType | None = None,
    **a: Any,
) -> Shape:
    require(a["code_type"] in (CORNER, CENTER_SIZE), f"code_type cannot be {a['code_type']!r}")
    require((objectness is None) == (refinements is None), "it takes three inputs or five")
    require((locations.ndim, scores.ndim, priors.ndim) == (2, 2, 3), "its inputs must have 2, 2 and 3 dimensions")
    batch = agree(locations.shape[0], scores.shape[0], "the batch sizes of the locations and the scores")
    count = priors.shape[2] // (4 if a["normalized"] else 5)
    classes = scores.shape[1] // count
    agree(scores.shape[1], count * classes, "the number of scores and that for the prior boxes")
    per_prior = 4 if a["share_location"] else 4 * classes
    agree(locations.shape[1], count * per_prior, "the number of locations and that for the prior boxes")
    require(not (differ(priors.shape[0], 1) and differ(priors.shape[0], batch)), "the priors do not suit the batch")
    require(a["variance_encoded_in_target"] or not differ(priors.shape[1], 2), "the priors lack their variances")
    return (1, 1, batch * rows_per_image(count, classes, a["keep_top_k"], a["top_k"]), 7)


@DetectionOutput.cost
def detection_cost(y: TensorType, locations: TensorType, scores: TensorType, *_: Any, **__: Any) -> Cost:
    """Decoding and thresholding. Suppression depends on the data, and is not counted."""
    return Cost(locations.size, scores.size)


def rows_per_image(priors: Size, classes: Size, keep_top_k: int, top_k: int) -> Any:
    return keep_top_k if keep_top_k > 0 else classes * (top_k if keep_top_k == -1 and top_k > 0 else priors)


def _moved(boxes: Array, offsets: Array, code_type: str) -> Array:
    if code_type == CORNER:
        return boxes + offsets
    size = boxes[:, 2:] - boxes[:, :2]
    centre = offsets[:, :2] * size + (boxes[:, :2] + boxes[:, 2:]) / 2
    half = np.exp(offsets[:, 2:]) * size / 2
    return np.concatenate([centre - half, centre + half], axis=1)


def _best_priors_of_each_class(scores: Array, background: int, threshold: float, top_k: int) -> tuple[Array, Array]:
    """Caffe's candidates, as priors and labels, best first."""
    passed = scores > threshold
    if 0 <= background < scores.shape[1]:
        passed[:, background] = False
    places = np.flatnonzero(passed)
    prior, label = np.divmod(places[(-scores.ravel()[places]).argsort(kind="stable")], scores.shape[1])
    if 0 <= top_k < len(label):
        by_label = label.argsort(kind="stable")
        rank = np.arange(len(label)) - np.searchsorted(label[by_label], label[by_label])
        kept = np.sort(by_label[rank < top_k])
        return prior[kept], label[kept]
    return prior, label


def _best_class_of_each_prior(scores: Array, background: int, threshold: float, top_k: int) -> tuple[Array, Array]:
    """MXNet's candidates. Class 0 never counts, and `top_k` limits all classes together."""
    scores = np.where(np.isin(np.arange(scores.shape[1]), (0, background)), -np.inf, scores)
    best = scores.max(axis=1)
    prior = np.flatnonzero(best >= threshold)
    prior = prior[(-best[prior]).argsort(kind="stable")][: top_k if top_k >= 0 else None]
    return prior, scores[prior].argmax(axis=1)


def _suppress(
    prior: Array, label: Array, decode: Callable[[Array, Array], Array], threshold: float, limit: int
) -> tuple[Array, Array, Array]:
    """The first `limit` candidates that no better survivor of their class overlaps, with their boxes."""
    limit = limit if limit >= 0 else len(prior)
    kept, boxes = np.zeros(0, np.intp), np.zeros((0, 4), np.float32)
    for start in range(0, len(prior), BLOCK):
        if len(kept) >= limit:
            break
        block = np.arange(start, min(start + BLOCK, len(prior)))
        known, new = len(kept), decode(prior[block], label[block])
        kept, boxes = np.concatenate([kept, block]), np.concatenate([boxes, new])
        clashes = (_overlaps(new, boxes) > threshold) & (label[block, None] == label[kept])
        # Sets of boxes are Python ints, which makes the one sequential part quick.
        survivors, chosen = (1 << known) - 1, list(range(known))
        for index, rivals in enumerate(np.packbits(clashes, axis=1, bitorder="little"), known):
            if not survivors & int.from_bytes(rivals.tobytes(), "little"):
                survivors |= 1 << index
                chosen.append(index)
        kept, boxes = kept[chosen], boxes[chosen]
    return prior[kept[:limit]], label[kept[:limit]], boxes[:limit]


def _overlaps(rows: Array, columns: Array) -> Array:
    """Intersection over union for every pair of boxes. NaN, where both are empty, exceeds no threshold."""
    a, b = rows.T.copy()[:, :, None], columns.T.copy()[:, None]
    width = np.minimum(a[2], b[2]) - np.maximum(a[0], b[0])
    height = np.minimum(a[3], b[3]) - np.maximum(a[1], b[1])
    shared = np.maximum(width, 0) * np.maximum(height, 0)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
