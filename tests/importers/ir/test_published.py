"""Published models of versions 10 and 11, against OpenVINO."""

import numpy as np
import pytest
from PIL import Image

import nnrun
from nnrun.graph.errors import MissingWeightsError, UnsupportedError
from nnrun.importers.ir import supported_layers
from tests.importers.ir.oracle import openvino_run, run
from tests.support import SHARED, assert_close, needs_shared

pytestmark = needs_shared
MODELS = SHARED / "models"
FIXTURES = ["loop_2d_add", "nms5", "pad_with_shape_of", "selfie-postproc"]
RUNNABLE = [*sorted(MODELS.glob("ir/v1[01]/*.xml")), *(MODELS / f"ir-fixtures/{name}.xml" for name in FIXTURES)]


def example(type):
    """The photo for an input that takes a picture, and else seeded noise."""
    shape = [size if isinstance(size, int) else 48 for size in type.shape]
    with Image.open(SHARED / "photos/astronaut.png") as photo:
        if len(shape) == 4 and shape[1] in (1, 3):
            bgr = np.float32(photo.convert("RGB").resize(shape[:1:-1])).transpose(2, 0, 1)[::-1]
            return bgr[None, : shape[1]].copy()
        if len(shape) == 4 and shape[3] == 3:
            return np.float32(photo.convert("RGB").resize(shape[2:0:-1]))[None] / 255
    return np.random.default_rng(0).random(shape).astype(type.dtype)


def best_detection(rows):
    rows = rows.reshape(-1, 7)
    return rows[rows[:, 2].argmax()]


@pytest.mark.parametrize("path", RUNNABLE, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_agrees_with_openvino(path):
    model = nnrun.load(path)
    inputs = [example(type) for type in model.inputs.values()]
    for actual, expected in zip(run(model, *inputs), openvino_run(path, *inputs), strict=True):
        if "face-detection" in path.name:
            assert (actual[..., 2] > 0.5).sum() == 1
        if "int8" not in path.name:
            assert_close(actual, expected.astype(actual.dtype), 1e-3)  # OpenVINO narrows version 10's int64
        elif "face-detection" in path.name:
            assert best_detection(actual) == pytest.approx(best_detection(expected), abs=0.01)
        else:
            assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)


def test_custom_layers_load_but_do_not_run():
    model = nnrun.load(MODELS / "ir-fixtures/whisper-detokenizer.xml")
    assert "VocabDecoder" not in supported_layers()
    with pytest.raises(UnsupportedError, match=r"(?s)VocabDecoder.*CharsToBytes.*RegexNormalization"):
        nnrun.Session(model)


def test_a_graph_without_weights_has_its_declared_shapes():
    model = nnrun.load(MODELS / "ir-xml-only/ti_negative_stride-v10.xml")
    assert [type.shape for type in model.outputs.values()] == [(1, 25, 256)]
    with pytest.raises(MissingWeightsError, match=r"ti_negative_stride-v10\.bin"):
        run(model, *map(example, model.inputs.values()))
