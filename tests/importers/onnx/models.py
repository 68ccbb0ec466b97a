"""Small ONNX models, and ONNX Runtime's answers for them."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import nnrun
from tests.support import assert_close

DOMAINS = {"com.microsoft": 1, "ai.onnx.ml": 1, "custom": 1}


def parsed(text, opset=18):
    """From ONNX's text syntax, without the header: `(float[2] x) => (y) { y = Relu(x) }`."""
    imports = ", ".join(f'"{domain}": {version}' for domain, version in ({"": opset} | DOMAINS).items())
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{imports}]> main {text}")


def one_node(op, *inputs, opset=18, outputs=1, fed=1, **attributes):
    """A model and its feed. The first `fed` arrays are inputs and the others initializers; None leaves one out.

    `outputs` is their number, or their names.
    """
    domain, _, op = op.rpartition(".")
    names = ["" if x is None else f"x{index}" for index, x in enumerate(inputs)]
    arrays = {name: np.asarray(x) for name, x in zip(names, inputs) if name}
    feed = {name: x for name, x in arrays.items() if name in names[:fed]}
    results = [f"y{index}" for index in range(outputs)] if isinstance(outputs, int) else outputs
    graph = helper.make_graph(
        [helper.make_node(op, names, results, "node", domain=domain, **attributes)],
        "main",
        [helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape) for n, x in feed.items()],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in feed],
    )
    opsets = [helper.make_opsetid(*entry) for entry in ({"": opset} | DOMAINS).items()]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), feed


def load(model):
    return nnrun.load(model.SerializeToString())


def run(model, feed=None):
    return list(nnrun.Session(load(model)).run(feed or {}).values())


def oracle(model, feed):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    # Without this, 8-bit products saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    data = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(data, options).run(None, feed)


def assert_agrees(model, feed, share=1e-5):
    for actual, expected in zip(run(model, feed), oracle(model, feed), strict=True):
        assert_close(actual, expected, share)


def floats(values):
    return np.array(values, np.float32)
