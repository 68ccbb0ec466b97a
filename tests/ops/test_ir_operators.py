"""The operators that ONNX lacks, against OpenVINO."""

import numpy as np
import pytest

import nnrun
from nnrun.graph import Dim, TensorType
from nnrun.graph.errors import ShapeError
from nnrun.ops import interpret
from nnrun.ops.vision.detection_output import CENTER_SIZE, CORNER
from tests.support import assert_close, graph_of, model_of, noise

GRID, IMAGE = np.array([5, 7]), np.array([90, 120])


def ours(op, inputs, attributes):
    """The reference's result, once the shape rule is seen to predict it. Sizes are constants."""
    feed = {f"x{index}": x for index, x in enumerate(inputs) if x.dtype.kind == "f"}
    graph = graph_of(lambda g, **v: g.emit(op, list(v.values()) or inputs, attributes), **feed)
    [y] = interpret(graph, list(feed.values()))
    assert graph.outputs["y0"].type == TensorType(y.dtype, y.shape)
    return y


def theirs(op, inputs, attributes):
    ov = pytest.importorskip("openvino")
    from openvino.opset8 import constant, parameter
    from openvino.utils.node_factory import NodeFactory

    flags = ("clip", "flip", "scale_all", "min_max", "share", "normalized", "decrease", "variance_", "ctc")
    attributes = {
        k: bool(v) if k.startswith(flags) else list(v) if type(v) is tuple else v for k, v in attributes.items()
    }
    sizes, inputs = [constant(x) for x in inputs if x.dtype.kind == "i"], [x for x in inputs if x.dtype.kind == "f"]
    parameters = [parameter(x.shape, x.dtype) for x in inputs]
    model = ov.Model(NodeFactory("opset8").create(op, sizes + parameters, attributes).outputs(), parameters)
    return ov.Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})(inputs)[0]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"max_size": (30.0, 70.0), "aspect_ratio": (2.0, 3.0), "flip": 1, "variance": (0.1, 0.1, 0.2, 0.2)},
        {"max_size": (30.0, 70.0), "aspect_ratio": (2.0,), "min_max_aspect_ratios_order": 0},
        {"aspect_ratio": (1.0, 2.0, 0.5), "flip": 1, "clip": 1, "variance": (0.3,)},
        {"step": 16.0, "offset": 0.25},
        {"step": 0.0, "offset": 0.25},
        {"min_size": (0.1, 0.3), "aspect_ratio": (1.0, 2.0, 0.5), "scale_all_sizes": 0, "step": -1.0},
        {"min_size": (0.1, 0.3), "aspect_ratio": (2.0,), "scale_all_sizes": 0, "step": 0.2},
        {"min_size": (), "fixed_size": (32.0, 65.0), "density": (4.0, 2.0), "fixed_ratio": (2.0,), "step": 16.0},
        {"min_size": (), "fixed_size": (32.0,), "density": (3.0,), "aspect_ratio": (2.0,), "flip": 1},
    ],
)
def test_prior_box(attributes):
    attributes = {"min_size": (16.0, 40.0), "offset": 0.5, "variance": (0.1,)} | attributes
    assert_close(ours("PriorBox", [GRID, IMAGE], attributes), theirs("PriorBox", [GRID, IMAGE], attributes))


@pytest.mark.parametrize(
    "attributes",
    [{}, {"clip": 1, "step": 16.0}, {"step_w": 12.0, "step_h": 20.0, "offset": 0.2, "variance": (0.1, 0.1, 0.2, 0.2)}],
)
def test_prior_box_clustered(attributes):
    attributes = {"width": (9.5, 60.0), "height": (15.0, 44.0), "offset": 0.5, "clip": 0} | attributes
    op = "PriorBoxClustered"
    assert_close(ours(op, [GRID, IMAGE], attributes), theirs(op, [GRID, IMAGE], attributes))


def detector_inputs(attributes, batch=2, count=150, classes=4):
    rng = np.random.default_rng(1)
    corner = rng.uniform(-0.1, 0.8, (count, 2))
    boxes = np.hstack([corner, corner + rng.uniform(0.1, 0.4, (count, 2))])
    if not attributes["normalized"]:
        boxes = np.hstack([np.zeros((count, 1)), boxes * [200, 100, 200, 100]])
    priors = np.stack([boxes.ravel(), np.resize([0.1, 0.1, 0.2, 0.2], boxes.size)])
    priors = priors[None, : 2 - attributes.get("variance_encoded_in_target", 0)]
    locations = 0.1 * noise(batch, count * 4 * (1 if attributes.get("share_location", 1) else classes))
    inputs = [locations, rng.random((batch, count * classes)), priors]
    if "objectness_score" in attributes:
        inputs = [*inputs[:2], priors.repeat(batch, 0), rng.random((batch, count * 2)), locations[::-1]]
    return [np.ascontiguousarray(x, np.float32) for x in inputs]


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"code_type": CORNER},
        {"keep_top_k": 7},
        {"keep_top_k": -1},
        {"keep_top_k": -1, "top_k": 20},
        {"top_k": 9},
        {"confidence_threshold": 0.97},
        {"confidence_threshold": 2.0},
        {"background_label_id": -1},
        {"background_label_id": 2},
        {"share_location": 0},
        {"variance_encoded_in_target": 1},
        {"clip_before_nms": 1},
        {"clip_after_nms": 1},
        {"decrease_label_id": 1, "top_k": 40},
        {"normalized": 0, "input_width": 200, "input_height": 100, "variance_encoded_in_target": 1},
        {"objectness_score": 0.4},
    ],
)
def test_detection_output(attributes):
    usual = {"keep_top_k": 200, "nms_threshold": 0.45, "confidence_threshold": 0.1, "normalized": 1}
    attributes = usual | {"code_type": CENTER_SIZE, "background_label_id": 0, "top_k": -1} | attributes
    inputs = detector_inputs(attributes)
    actual = ours("DetectionOutput", inputs, attributes)
    expected = theirs("DetectionOutput", inputs, attributes | {"keep_top_k": (attributes["keep_top_k"],)})
    assert actual.shape == expected.shape
    found = np.append(expected[0, 0, :, 0], -1).argmin()
    assert_close(actual[0, 0, :found], expected[0, 0, :found])
    rest = actual[0, 0, found:].ravel()
    assert not rest.size or (rest[0] == -1 and not rest[1:].any())


def test_detection_output_refuses_priors_for_another_picture_size():
    locations, scores, priors = detector_inputs({"normalized": 1})
    with pytest.raises(ShapeError, match="prior boxes"):
        ours("DetectionOutput", [locations, scores, priors[..., 8:]], {"keep_top_k": 5, "nms_threshold": 0.5})


@pytest.mark.parametrize(
    ("levels", "limits"),
    [
        (256, (-1, 1.5, -1, 1.5)),
        (255, (-2, 2, -127, 127)),
        (2, (0.25, 0.25, -1, 1)),
        (16, (np.array([-1, -2, 0]).reshape(1, 3, 1, 1), np.array([1, 0.5, 3]).reshape(1, 3, 1, 1), 0, 15)),
    ],
)
def test_fake_quantize(levels, limits):
    inputs = [noise(2, 3, 4, 5), *(np.array(limit, np.float32) for limit in limits)]
    assert_close(ours("FakeQuantize", inputs, {"levels": levels}), theirs("FakeQuantize", inputs, {"levels": levels}))


def test_fake_quantize_rounds_ties_to_even_and_keeps_a_threshold_low():
    x, low, high = np.float32([0, 0.5, 1.5, 2.5, 9]), np.array(0, np.float32), np.array(4, np.float32)
    assert ours("FakeQuantize", [x, low, high, low, high], {"levels": 5}).tolist() == [0, 0, 2, 2, 4]
    assert ours("FakeQuantize", [x, low, low, low, high], {"levels": 2}).tolist() == [0, 4, 4, 4, 4]


@pytest.mark.parametrize("merge", [0, 1])
def test_ctc_greedy_decoder(merge):
    mask = (np.arange(20)[:, None] < [20, 11, 1]).astype(np.float32)
    case = "CTCGreedyDecoder", [noise(20, 3, 4), mask], {"ctc_merge_repeated": merge}
    assert_close(ours(*case), theirs(*case))


def test_state_lasts_until_a_reset():
    def delay(g, x):
        g.WriteState(x, variable="last")
        return g.ReadState(np.float32([10]), variable="last")

    x = np.float32([1])
    session = nnrun.Session(model_of(delay, x=x))
    assert session.run({"x": x})["y"].item() == 10
    x[0] = 2
    assert [session.run({"x": x})["y"].item() for _ in range(2)] == [1, 2]
    session.reset()
    assert session.run({"x": x})["y"].item() == 10


def test_a_growing_variable_does_not_take_the_size_of_its_initial_value():
    graph = graph_of(lambda g: g.ReadState(np.zeros((2, 0), np.float32), variable="cache", shape=(2, -1)))
    rows, columns = graph.outputs["y"].type.shape
    assert rows == 2 and isinstance(columns, Dim)
