"""Exporting a graph in memory, and running the result in ONNX Runtime."""

import onnx
import pytest

from nnrun.exporters.onnx import export_onnx
from nnrun.graph import MAIN, Graph, Network


def exported(source, opset=None, full_check=True):
    """The file's bytes, which have passed the checker."""
    network = Network({MAIN: source}) if isinstance(source, Graph) else source
    data = b"".join(export_onnx(network, "model", opset=opset)["model.onnx"])
    onnx.checker.check_model(data, full_check)
    return data


def in_onnxruntime(model, **inputs):
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    return onnxruntime.InferenceSession(model, options).run(None, inputs)
