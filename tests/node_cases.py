"""ONNX's conformance cases for single operators, for any test that wants many small models with known answers."""

import functools
import os
import pickle
import warnings
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import numpy_helper

from tests.support import ROOT

# Making the cases takes about ten seconds, so they are kept between runs.
CACHE = ROOT / ".pytest_cache" / f"node-cases-{onnx.__version__}-{np.__version__}.pickle"


@dataclass(frozen=True)
class NodeCase:
    name: str
    #: The model's file.
    data: bytes
    #: Pairs of inputs and expected outputs, each a list in the model's order.
    data_sets: list
    rtol: float
    atol: float

    @property
    def model(self):
        return onnx.ModelProto.FromString(self.data)

    @property
    def is_expanded(self):
        """Whether it repeats another case, with the operator replaced by its function body."""
        return "_expanded" in self.name

    def check(self, run):
        """Hold `run`, a function from a list of inputs to the outputs, to the suite's own tolerances."""
        for inputs, expected in self.data_sets:
            self.assert_matches(list(run(inputs)), expected)

    def assert_matches(self, actual, expected):
        """The suite's comparison, which also looks at the length of a sequence and the shapes within it."""
        if expected is None:
            assert actual is None
        elif isinstance(expected, list):
            assert isinstance(actual, list)
            assert len(actual) == len(expected)
            for pair in zip(actual, expected):
                self.assert_matches(*pair)
        else:
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype == object:
                np.testing.assert_array_equal(actual, expected)
            elif expected.dtype.name == "bfloat16":
                rtol = max(self.rtol, 2**-6)
                np.testing.assert_allclose(actual.astype(np.float32), expected.astype(np.float32), rtol, self.atol)
            else:
                np.testing.assert_allclose(actual, expected, self.rtol, self.atol)


@functools.cache
def node_cases():
    if not CACHE.exists():
        CACHE.parent.mkdir(exist_ok=True)
        partial = CACHE.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(_generate()))
        partial.replace(CACHE)
    return [NodeCase(*fields) for fields in pickle.loads(CACHE.read_bytes())]


def _generate():
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        cases = load_model_tests(kind="node")
    return [
        (case.name, case.model.SerializeToString(), _as_data(case.data_sets), case.rtol, case.atol)
        for case in sorted(cases, key=lambda case: case.name)
    ]


def _as_data(item):
    if isinstance(item, list | tuple):
        return [_as_data(part) for part in item]
    if isinstance(item, onnx.TensorProto):
        return numpy_helper.to_array(item)
    return None if item is None else np.asarray(item)
