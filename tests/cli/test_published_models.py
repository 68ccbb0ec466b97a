"""Trained models on real photographs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import nnrun
from tests.cli.support import records, run
from tests.support import SHARED, needs_shared

pytestmark = needs_shared

FACES = SHARED / "models/ir/v11/face-detection-retail-0004-fp16.xml"
ASTRONAUT, CAT, COFFEE = (SHARED / f"photos/{name}.png" for name in ("astronaut", "cat", "coffee"))


def test_a_face_is_found_with_no_flags_as_openvino_finds_it():
    openvino = pytest.importorskip("openvino")
    pixels = np.asarray(Image.open(ASTRONAUT).convert("RGB").resize((300, 300), Image.Resampling.BILINEAR))
    compiled = openvino.Core().compile_model(FACES, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    _, label, score, *box = compiled(pixels[None, :, :, ::-1].transpose(0, 3, 1, 2).astype(np.float32))[0][0, 0, 0]

    name, header, row = run("infer", FACES, ASTRONAUT).stdout.splitlines()
    assert (name, header.split()) == (str(ASTRONAUT), ["score", "x1", "y1", "x2", "y2", "label"])
    assert_allclose(float(row.split()[0]), score, atol=1e-4)
    assert_allclose(list(map(float, row.split()[1:])), [*np.multiply(box, 512), label], atol=0.1)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_busy_picture_then_a_blank_one(batch):
    crowd = Image.fromarray(np.tile(np.asarray(Image.open(ASTRONAUT).crop((120, 0, 340, 220))), (2, 2, 1)))
    model = nnrun.load(FACES).resized(batch=batch)
    results = nnrun.infer(nnrun.Session(model), [crowd, Image.new("RGB", (64, 64), "grey"), crowd])
    busy = next(results)
    [rows] = busy.outputs.values()
    before = rows.copy()
    blank, again = results
    assert (len(busy.detections), blank.detections, len(again.detections)) == (4, [], 4)
    assert_array_equal(rows, before)
    assert rows.shape == (1, 1, 200, 7)


def test_a_letterboxed_face_is_boxed_in_the_original(tmp_path):
    wide = Image.new("RGB", (900, 512))
    wide.paste(Image.open(ASTRONAUT), (300, 0))
    wide.save(tmp_path / "wide.png")
    [[square], [moved]] = (
        record["detections"] for record in records(FACES, ASTRONAUT, tmp_path / "wide.png", "--fit", "letterbox")
    )
    assert_allclose(moved["box"], np.add(square["box"], [300, 0, 300, 0]), atol=12)


def test_a_detector_stays_one_through_onnx(tmp_path):
    nnrun.load(FACES).save(tmp_path / "faces.onnx")
    [before], [after] = (records(model, ASTRONAUT)[0]["detections"] for model in (FACES, tmp_path / "faces.onnx"))
    assert_allclose([after["score"], *after["box"]], [before["score"], *before["box"]], atol=0.01)


def test_yolox_finds_cocos_person_cat_and_cup():
    results = records(SHARED / "models/onnx/yolox_nano.onnx", ASTRONAUT, CAT, COFFEE, "--head", "yolox", "--no-outputs")
    assert [record["detections"][0]["index"] for record in results] == [0, 15, 41]
    assert_allclose(results[2]["detections"][0]["box"], [170, 18, 412, 298], atol=15)
