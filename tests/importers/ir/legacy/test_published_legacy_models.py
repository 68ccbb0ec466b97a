"""Published legacy models. OpenVINO refuses them, so it runs their twins of version 10 or 11 instead."""

import numpy as np
import pytest
from PIL import Image

import nnrun
from nnrun.graph import TensorType
from nnrun.graph.errors import MissingWeightsError
from nnrun.ops import OPERATORS
from nnrun.transforms.resize import resized
from tests.support import SHARED, assert_close, needs_shared, noise

pytestmark = needs_shared
MODELS = SHARED / "models"
#: Where the detectors that OpenVINO can run find the astronaut's face, as shares of the picture.
FACE = [0.35, 0.13, 0.53, 0.35]


def picture(model, name="astronaut"):
    [(input, type)] = model.inputs.items()
    image = Image.open(SHARED / "photos" / f"{name}.png").convert("RGB").resize(type.shape[:1:-1], Image.BILINEAR)
    return {input: np.asarray(image, np.float32)[None, :, :, ::-1].transpose(0, 3, 1, 2).copy()}


def run(model, feed):
    return list(nnrun.Session(model, reference=True).run(feed).values())


def in_openvino(model, inputs):
    compiled = pytest.importorskip("openvino").Core().compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    return list(compiled(list(inputs)).values())


def confident(detections):
    rows = detections[0, 0]
    rows = rows[: np.append(rows[:, 0], -1).argmin()]
    return rows[rows[:, 2] > 0.5]


@pytest.mark.parametrize(
    ("folder", "twin", "name"),
    [
        ("v3", "v10", "face-detection-retail-0004-fp16"),
        ("v4", "v10", "landmarks-regression-retail-0009-fp32"),
        ("v6", "v11", "face-detection-adas-0001-fp16"),
    ],
)
def test_a_model_agrees_with_its_twin(folder, twin, name):
    model = nnrun.load(MODELS / "ir" / folder / f"{name}.xml")
    [actual], [expected] = (
        run(model, picture(model)),
        in_openvino(MODELS / "ir" / twin / f"{name}.xml", picture(model).values()),
    )
    if name.startswith("face"):
        actual, expected = confident(actual), confident(expected)
        np.testing.assert_allclose(expected[:, 3:], [FACE], atol=0.03)
    assert_close(actual, expected, 1e-2)


def test_the_binary_detector_finds_the_one_face():
    model = nnrun.load(MODELS / "ir/v4/face-detection-adas-binary-0001-int1.xml")
    np.testing.assert_allclose(confident(*run(model, picture(model)))[:, 3:], [FACE], atol=0.03)


def test_reidentification_knows_a_dimmer_picture_of_the_same_person():
    model = nnrun.load(MODELS / "ir/v6/person-reidentification-retail-0031-fp16.xml")
    feeds = [picture(model), {name: 0.9 * x for name, x in picture(model).items()}, picture(model, "coffee")]
    person, dimmer, other = (y.ravel() / np.linalg.norm(y) for feed in feeds for y in run(model, feed))
    assert person @ dimmer > 0.9 > 0.6 > person @ other


def test_a_detector_takes_another_batch_and_picture_size():
    model = nnrun.load(MODELS / "ir/v3/face-detection-retail-0004-fp16.xml")
    graph = resized(model._graph, {"data": (2, 3, 200, 240)})
    model = nnrun.Model(nnrun.graph.Network({"main": graph}))
    faces = confident(*run(model, {name: x.repeat(2, 0) for name, x in picture(model).items()}))
    assert faces[:, 0].tolist() == [0, 1]
    np.testing.assert_allclose(faces[:, 3:], [FACE, FACE], atol=0.03)


def test_the_bidirectional_gru_agrees_with_openvino_on_the_same_weights():
    ov, ops = pytest.importorskip("openvino"), pytest.importorskip("openvino.opset5")
    path = MODELS / "ir-fixtures/gru_bidirectional_v6.xml"

    def blob(offset, *shape):
        return (
            np.fromfile(path.with_suffix(".bin"), np.float16, np.prod(shape), offset=offset).reshape(shape).astype("f")
        )

    both, bias = np.stack([blob(560, 384, 144), blob(112176, 384, 144)]), np.stack([blob(111152, 512)] * 2)
    x, start = ops.parameter([1, 10, 16], np.float32), blob(0, 1, 2, 128)
    weights = both[..., :16].copy(), both[..., 16:].copy(), bias
    gru = ops.gru_sequence(x, start, np.int32([10]), *weights, 128, "BIDIRECTIONAL", linear_before_reset=True)
    steps, last = in_openvino(ov.Model(gru.outputs(), [x]), [noise(1, 10, 16)])
    actual = {y.shape: y for y in run(nnrun.load(path), {"data": noise(1, 10, 16)})}
    assert_close(actual[1, 10, 256], steps.transpose(0, 2, 1, 3).reshape(1, 10, 256).clip(0), 1e-4)
    assert_close(actual[2, 1, 128], last.transpose(1, 0, 2), 1e-4)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("license-plate-recognition-barrier-0001-v4", [(1, 88, 1, 1)]),
        ("text-detection-0004-v7", [(1, 2, 192, 320), (1, 16, 192, 320)]),
    ],
)
def test_a_model_without_weights_has_its_shapes_and_names_the_missing_file(name, shapes):
    model = nnrun.load(MODELS / "ir-xml-only" / f"{name}.xml")
    assert set(model.outputs.values()) == {TensorType(np.dtype(np.float32), shape) for shape in shapes}
    assert all(node.op in OPERATORS for node in model._graph.nodes)
    with pytest.raises(MissingWeightsError, match=f"{name}.bin"):
        run(model, {input: np.zeros(type.shape, type.dtype) for input, type in model.inputs.items()})
