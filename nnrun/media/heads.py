"""Reading a model's outputs as classes or as boxes."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from nnrun.graph import Array, Recipe, format_shape
from nnrun.graph.errors import UnsupportedError
from nnrun.media.frames import Placement
from nnrun.ops.nn.activations import Softmax
from nnrun.ops.vision.regions import NonMaxSuppression

log = logging.getLogger(__name__)

TOP = 5
SSD_THRESHOLD, YOLO_THRESHOLD, YOLO_IOU = 0.5, 0.25, 0.45
YOLOX_STRIDES = (8, 16, 32, 64)
#: The output that each head reads, for messages.
FORMS = {
    "classes": "one output with a score for each class",
    "ssd": "an output of 1x1xBOXESx7",
    "yolov5": "an output of 1xBOXESx(5+CLASSES)",
    "yolov8": "an output of 1x(4+CLASSES)xBOXES",
    "yolox": "an output of 1xCELLSx(5+CLASSES), with a row for each cell at strides 8, 16 and 32",
}


@dataclass(frozen=True)
class Prediction:
    """A class. Without labels, its label is its index."""

    label: str
    index: int
    score: float


@dataclass(frozen=True)
class Detection(Prediction):
    #: x1, y1, x2, y2 in the pixels of the original picture, upright.
    box: tuple[float, float, float, float]


def guess_head(outputs: Mapping[str, Array], expects_classes: bool) -> str:
    """A YOLO head is never guessed: the families have like shapes with other meanings."""
    if any(map(is_ssd, outputs.values())):
        return "ssd"
    if len(outputs) != 1 or not _is_scores(scores := next(iter(outputs.values()))):
        return "raw"
    # Landmarks and embeddings often come as 1xNx1x1, so that form has to look like probabilities.
    are_probabilities = scores.min() >= 0 and abs(scores.sum() - 1) < 0.01
    return "classes" if expects_classes or scores.ndim == 2 or are_probabilities else "raw"


def is_ssd(array: Array) -> bool:
    """DetectionOutput's rows: image, class, score, x1, y1, x2, y2."""
    if array.ndim != 4 or array.shape[:2] != (1, 1) or array.shape[3] != 7 or array.dtype.kind != "f":
        return False
    indices = ssd_rows(array)[:, :2]
    return bool(np.isfinite(indices).all()) and np.array_equal(indices, indices.round())


def ssd_rows(array: Array) -> Array:
    """Those before the row that ends them."""
    rows = array[0, 0]
    return rows[np.logical_and.accumulate(rows[:, 0] != -1)]


def _is_scores(array: Array) -> bool:
    is_vector = array.ndim > 0 and 1 < array.size == max(array.shape[1:] or array.shape)
    return is_vector and array.dtype.kind == "f"


def top_classes(outputs: Mapping[str, Array], labels: Sequence[str], count: int | None) -> list[Prediction]:
    """Best first. Scores outside 0 to 1 are taken for logits, and go through a softmax."""
    candidates = [array for array in outputs.values() if _is_scores(array)]
    if len(candidates) != 1:
        raise _mismatch("classes", outputs)
    values = candidates[0].ravel().astype(np.float32)
    if not np.isfinite(values.max()):
        log.warning("An output holds NaN or infinity, so its classes have no order. --check-finite finds the layer.")
        return []
    if labels and len(labels) != len(values):
        log.warning(
            "There are %d labels for %d classes, so they are not used. Give --labels.", len(labels), len(values)
        )
        labels = ()
    scores = values if values.min() >= 0 and values.max() <= 1 else Softmax(values)
    best = np.argsort(-values, kind="stable")[: count or TOP].tolist()
    return [Prediction(_label(labels, index), index, _short(scores[index])) for index in best]


def detections(
    head: str, outputs: Mapping[str, Array], labels: Sequence[str], recipe: Recipe, placement: Placement
) -> list[Detection]:
    """Best first."""
    table = _ssd(outputs, placement) if head == "ssd" else _yolo(head, outputs, placement)
    default = SSD_THRESHOLD if head == "ssd" else YOLO_THRESHOLD
    table = table[(table[:, 1] >= (default if recipe.threshold is None else recipe.threshold)) & (table[:, 1] > 0)]
    table = table[np.isfinite(table).all(axis=1)]
    if head != "ssd":
        table = _suppressed(table, YOLO_IOU if recipe.iou is None else recipe.iou)
    table = table[np.argsort(-table[:, 1], kind="stable")]
    boxes = placement.to_original(table[:, 2:])
    return [
        Detection(_label(labels, int(index)), int(index), _short(score), (x1, y1, x2, y2))
        for (index, score), (x1, y1, x2, y2) in zip(table[:, :2], boxes.round(3).tolist())
    ]


# Each kind of head gives a table with the columns class, score, x1, y1, x2, y2, in the frame's pixels.


def _ssd(outputs: Mapping[str, Array], placement: Placement) -> Array:
    if (array := next(filter(is_ssd, outputs.values()), None)) is None:
        raise _mismatch("ssd", outputs)
    rows = ssd_rows(array)
    if rows[:, 0].any():
        log.warning("An input holds a whole batch. Its detections are those of the first picture.")
    return rows[rows[:, 0] == 0, 1:] * (1, 1, *placement.frame, *placement.frame)


def _yolo(head: str, outputs: Mapping[str, Array], placement: Placement) -> Array:
    array = next((array for array in outputs.values() if array.ndim == 3 and len(array) == 1), np.zeros((1, 0, 0)))
    rows = (array[0].T if head == "yolov8" else array[0]).astype(np.float32)
    if not (4 if head == "yolov8" else 5) < rows.shape[1] <= len(rows):
        raise _mismatch(head, outputs)
    centres, sizes = rows[:, :2], rows[:, 2:4]
    scores = rows[:, 4:] if head == "yolov8" else rows[:, 5:] * rows[:, 4:5]
    if head == "yolox":
        if (cells := _cells(placement.frame, len(rows))) is None:
            raise _mismatch(head, outputs)
        with np.errstate(over="ignore"):
            centres, sizes = (centres + cells[:, :2]) * cells[:, 2:], np.exp(sizes) * cells[:, 2:]
    return np.column_stack([scores.argmax(axis=1), scores.max(axis=1), centres - sizes / 2, centres + sizes / 2])


def _cells(frame: tuple[int, int], count: int) -> Array | None:
    """Column, row and stride of each cell, on as many grids as it takes to have `count` cells."""
    cells = np.zeros((0, 3))
    for stride in YOLOX_STRIDES:
        rows, columns = np.indices((-(-frame[1] // stride), -(-frame[0] // stride))).reshape(2, -1)
        cells = np.vstack([cells, np.column_stack([columns, rows, np.full(len(rows), stride)])])
        if len(cells) == count:
            return cells
    return None


def _suppressed(table: Array, iou: float) -> Array:
    kept = [table[:0]]
    for index in np.unique(table[:, 0]):
        rivals = table[table[:, 0] == index]
        chosen = NonMaxSuppression(rivals[None, :, 2:], rivals[None, None, :, 1], np.array(len(rivals)), np.array(iou))
        kept.append(rivals[chosen[:, 2]])
    return np.vstack(kept)


def _label(labels: Sequence[str], index: int) -> str:
    return (labels[index] if 0 <= index < len(labels) else "") or str(index)


def _short(score: float) -> float:
    """With the digits that a float32 has, and no more."""
    return float(str(np.float32(score)))


def _mismatch(head: str, outputs: Mapping[str, Array]) -> UnsupportedError:
    found = ", ".join(f"{name!r} ({format_shape(array.shape)})" for name, array in outputs.items())
    return UnsupportedError(f"The {head} head reads {FORMS[head]}, but got {found}. Give another --head, or --layer.")
