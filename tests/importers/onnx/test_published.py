import numpy as np
import pytest

import nnrun
from tests.importers.onnx.models import oracle
from tests.support import SHARED, assert_close, needs_shared, noise

MODELS = SHARED / "models" / "onnx"


def assert_agrees(session, path, feed):
    outputs = list(session.run(feed).values())
    for actual, expected in zip(outputs, oracle(path, feed), strict=True):
        assert_close(actual, expected, 1e-3)
    return outputs


@needs_shared
@pytest.mark.parametrize(("name", "top"), [("ultraface-RFB-320", 1), ("yolox_nano", 255), ("yunet_2023mar", 255)])
def test_detectors(name, top):
    path = MODELS / f"{name}.onnx"
    model = nnrun.load(path)
    rng = np.random.default_rng(0)
    assert_agrees(
        nnrun.Session(model), path, {k: rng.random(x.shape, np.float32) * top for k, x in model.inputs.items()}
    )


@needs_shared
def test_the_voice_detector_takes_either_branch_and_carries_its_state():
    path = MODELS / "silero_vad.onnx"
    session = nnrun.Session(nnrun.load(path))
    for rate, batch, samples in [(16000, 1, 576), (8000, 2, 288)]:
        state = np.zeros((2, batch, 128), np.float32)
        for step in range(3):
            feed = {"input": noise(batch, samples, seed=step) / 4, "state": state, "sr": np.array(rate)}
            _, state = assert_agrees(session, path, feed)
