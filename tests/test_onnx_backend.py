import numpy as np
import pytest
from onnx import helper

import nnrun
from nnrun import onnx_backend
from tests.importers.onnx.models import floats, parsed

MODEL = parsed("(float[2] x) => (y, z) { y = Neg(x) z = Abs(x) }")
X = floats([-1, 2])


@pytest.mark.parametrize("inputs", [X, [X], {"x": X}], ids=["array", "list", "mapping"])
def test_outputs_by_place_and_by_name(inputs):
    outputs = onnx_backend.prepare(MODEL, threads=1).run(inputs)
    assert (outputs[0].tolist(), outputs["z"].tolist()) == ([1, -2], [1, 2])


def test_one_node_at_a_chosen_opset():
    node, x = helper.make_node("Softmax", ["x"], ["y"]), np.zeros((1, 2, 4), np.float32)
    assert onnx_backend.run_node(node, [x])[0].max() == 1 / 4
    assert onnx_backend.run_node(node, [x], opset_version=11)[0].max() == 1 / 8


def test_refusals():
    with pytest.raises(nnrun.Error, match=r"takes 1 inputs \(x\), but got 2"):
        onnx_backend.run_model(MODEL, [X, X])
    assert not onnx_backend.supports_device("CUDA:0")
    with pytest.raises(nnrun.Error, match="CUDA"):
        onnx_backend.prepare(MODEL, "CUDA")
