import numpy as np
import pytest

from tests.api.builder.building import check

# Boxes 0 and 1 overlap by 0.82. Box 2 lies apart, and its offsets move it down by 1 and double its width.
ANCHORS = np.float32([[0.5, 0.5, 1, 1], [0.5, 0.6, 1, 1], [0.5, 5, 2, 1]])
OFFSETS = np.float32([[[0, 0, 0, 0], [0, 0, 0, 0], [5, 0, 0, 5 * np.log(2)]]])
BOXES = np.float32([[0, 0, 1, 1], [0, 0.1, 1, 1.1], [0.5, 4, 2.5, 6]])
SCORES = np.float32([[[1, 0.9, 0.6], [1, 0.7, 0.8], [1, 0.1, 0.5]]])


@pytest.mark.parametrize(
    ("settings", "places", "found"),
    [
        ({"max_detections": 3}, 3, [(0, 0), (2, 1)]),
        ({"max_detections": 1}, 1, [(0, 0)]),
        ({"max_detections": 3, "iou_threshold": 0.9}, 3, [(0, 0), (1, 1), (2, 1)]),
        ({"max_detections": 3, "classes_per_detection": 2}, 6, [(0, 0), (0, 1), (2, 1), (2, 0)]),
        ({"max_detections": 2, "score_threshold": 0.95}, 2, []),
        ({"max_detections": 5, "regular_nms": True, "score_threshold": 0.5}, 5, [(0, 0), (1, 1), (2, 1)]),
        ({"max_detections": 3, "regular_nms": True}, 3, [(0, 0), (1, 1), (2, 1)]),
        ({"max_detections": 3, "regular_nms": True, "detections_per_class": 1}, 3, [(0, 0), (1, 1)]),
    ],
)
def test_detections(settings, places, found):
    boxes, classes, scores = np.zeros((1, places, 4)), np.zeros((1, places)), np.zeros((1, places))
    for place, (box, kind) in enumerate(found):
        boxes[0, place], classes[0, place], scores[0, place] = BOXES[box], kind, SCORES[0, box, 1 + kind]
    expected = [boxes, classes, scores, np.float32([len(found)])]
    check(lambda b, *heads: b.detection_post_process(*heads, ANCHORS, **settings), [OFFSETS, SCORES], expected)
