"""Boxes and decoding. Most of these operators came from IR, and keep its attributes."""

from typing import Any

import numpy as np

from nnrun.exporters.ir.table import Translator, translates
from nnrun.graph import Dim, TensorType, Value, is_known

FLAGS = {
    *("clip", "flip", "scale_all_sizes", "min_max_aspect_ratios_order", "ctc_merge_repeated", "normalized"),
    *("clip_after_nms", "clip_before_nms", "decrease_label_id", "share_location", "variance_encoded_in_target"),
}


def _data(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: bool(value) if name in FLAGS else value for name, value in attributes.items()}


@translates("PriorBoxClustered", "CTCGreedyDecoder")
def unchanged(g: Translator, *inputs: Value, **attributes: Any) -> Value:
    return g.layer(f"{g.node.op}-1", *inputs, **_data(attributes))


@translates("PriorBox")
def prior_box(g: Translator, grid: Value, image: Value, *, min_max_aspect_ratios_order: int, **others: Any) -> Value:
    if min_max_aspect_ratios_order:
        return g.layer("PriorBox-1", grid, image, **_data(others))
    return g.layer("PriorBox-8", grid, image, min_max_aspect_ratios_order=False, **_data(others))


@translates("DetectionOutput")
def detection_output(g: Translator, *inputs: Value, **attributes: Any) -> Value:
    scores, priors = inputs[1].tensor, inputs[2].tensor
    classes = scores.shape[1] // (priors.shape[2] // (4 if attributes["normalized"] else 5))
    if is_known(classes):
        return g.layer("DetectionOutput-1", *inputs, num_classes=classes, **_data(attributes))
    return g.layer("DetectionOutput-8", *inputs, **_data(attributes))


@translates("NonMaxSuppression")
def non_max_suppression(
    g: Translator,
    boxes: Value,
    scores: Value,
    limit: Any = None,
    overlap: Any = None,
    least: Any = None,
    *,
    center_point_box: int,
) -> Value:
    defaults = np.int64(0), np.float32(0), np.finfo(np.float32).min
    settings = [default if x is None else g.scalar(x) for x, default in zip((limit, overlap, least), defaults)]
    # OpenVINO suppresses a box whose overlap equals the threshold too, so it gets the next larger number.
    settings[1] = g.Max(g.Mul(settings[1], np.float32(1 + 2**-23)), np.finfo(np.float32).tiny)
    gives = [g.result.type, TensorType(scores.tensor.dtype, (Dim(), 3)), TensorType(np.dtype(np.int64), (1,))]
    data: dict[str, Any] = {"sort_result_descending": False, "output_type": "i64"}
    data["box_encoding"] = "center" if center_point_box else "corner"
    return g.layer("NonMaxSuppression-5", boxes, scores, *settings, gives=gives, **data)[0]
