"""Small graphs that OpenVINO builds, writes and runs, to hold the importer to."""

import tempfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import nnrun
from tests.support import assert_close

ov = pytest.importorskip("openvino")
CORE = ov.Core()
#: OpenVINO's arrays hold these as bytes.
FLOAT8 = {
    ov.Type.f8e4m3: ml_dtypes.float8_e4m3fn,
    ov.Type.f8e5m2: ml_dtypes.float8_e5m2,
    ov.Type.f8e8m0: ml_dtypes.float8_e8m0fnu,
}


def compiled(model):
    return CORE.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1})


def written(model):
    """The .xml and the .bin that OpenVINO saves."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.xml")
        ov.serialize(model, path)
        return path.read_bytes(), path.with_suffix(".bin").read_bytes()


def imported(model):
    xml, weights = written(model)
    return nnrun.load(xml, weights=weights)


def run(model, *inputs):
    return list(nnrun.Session(model, reference=True).run(dict(zip(model.inputs, inputs))).values())


def openvino_run(model, *inputs):
    request = compiled(model).create_infer_request()
    request.infer([_tensor(x) for x in inputs])
    return [_array(tensor) for tensor in request.output_tensors]


def _tensor(x):
    if x.dtype not in FLOAT8.values():
        return ov.Tensor(np.array(x))
    tensor = ov.Tensor(next(type for type, dtype in FLOAT8.items() if dtype == x.dtype), x.shape)
    tensor.data[...] = x.view(tensor.data.dtype)
    return tensor


def _array(tensor):
    return tensor.data.view(FLOAT8.get(tensor.element_type, tensor.data.dtype)).copy()


def specified(model, *inputs):
    """By OpenVINO's reference code, for the cases in which its CPU plugin departs from the specification."""
    outputs = [ov.Tensor(port.element_type, port.shape) for port in model.outputs]
    assert model.evaluate(outputs, [ov.Tensor(x) for x in inputs])
    return [tensor.data.copy() for tensor in outputs]


def parameter(example, dynamic=False):
    return ov.opset13.parameter([-1] * example.ndim if dynamic else list(example.shape), example.dtype)


def constant(data):
    """Python's floats become float32, and its ints, like an empty list, int64."""
    array = np.asarray(data)
    if array.dtype == np.float64:
        array = array.astype(np.float32 if array.size else np.int64)
    return ov.opset13.constant(array)


class Fixed:
    """Marks an array as a constant of a `Layer`, which takes other arrays as the model's inputs."""

    def __init__(self, array):
        self.array = array


class Layer:
    """One layer, such as `Layer("Gather-8", x, [0, 2], 1, batch_dims=0)`, where 8 is the opset."""

    def __init__(self, name, *operands, share=1e-5, fixed_sizes=False, oracle=openvino_run, **attributes):
        self.name, self.operands, self.attributes = name, operands, attributes
        self.share, self.fixed_sizes, self.oracle = share, fixed_sizes, oracle
        self.inputs = [x for x in operands if isinstance(x, np.ndarray)]

    def __str__(self):
        return self.name

    def model(self, dynamic=False):
        from openvino.utils.node_factory import NodeFactory

        nodes = [
            parameter(x, dynamic) if isinstance(x, np.ndarray) else constant(getattr(x, "array", x))
            for x in self.operands
        ]
        type, opset = self.name.split("-")
        node = NodeFactory(f"opset{opset}").create(type, nodes, self.attributes)
        return ov.Model(node.outputs(), [x for x in nodes if x.get_type_name() == "Parameter"])

    def result(self, dynamic=False):
        return run(imported(self.model(dynamic)), *self.inputs)

    def check(self):
        """nnrun gives what OpenVINO gives, both when the file states the inputs' sizes and when it leaves them open."""
        expected = self.oracle(self.model(), *self.inputs)
        for dynamic in [False] if self.fixed_sizes else [False, True]:
            for actual, wanted in zip(self.result(dynamic), expected, strict=True):
                assert_close(actual, wanted, self.share)


def each(*layers):
    return pytest.mark.parametrize("layer", layers, ids=str)


def shares(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).random(shape, np.float32)


def whole(low, high, *shape, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)
