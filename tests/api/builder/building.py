"""Holding a built network to a value, in nnrun and in ONNX Runtime."""

import numpy as np
import pytest

import nnrun
from tests.support import assert_close


def built(add_layers, inputs, layout="nchw", free_batch=False):
    b = nnrun.Builder(layout=layout)
    shapes = [("batch", *x.shape[1:]) if free_batch else x.shape for x in inputs]
    results = add_layers(b, *(b.input(f"x{index}", shapes[index], x.dtype) for index, x in enumerate(inputs)))
    for index, y in enumerate(results if isinstance(results, list | tuple) else [results]):
        b.output(f"y{index}", y)
    return b.build()


def check(add_layers, inputs, expected, **options):
    """`add_layers(builder, *tensors)` must give the expected array or arrays, and declare their types."""
    model = built(add_layers, inputs, **options)
    feed = dict(zip(model.inputs, inputs))
    expected = [np.asarray(y) for y in (expected if isinstance(expected, list | tuple) else [expected])]
    expected = [y.astype(np.float32) if y.dtype == np.float64 else y for y in expected]
    if not options.get("free_batch"):
        assert [(y.dtype, y.shape) for y in model.outputs.values()] == [(y.dtype, y.shape) for y in expected]
    compare(nnrun.Session(model).run(feed).values(), expected)
    runtime = pytest.importorskip("onnxruntime")
    compare(runtime.InferenceSession(model.export("onnx")["model.onnx"]).run(None, feed), expected)


def compare(results, expected):
    for result, wanted in zip(results, expected, strict=True):
        if wanted.dtype.kind == "f":
            assert_close(result, wanted)
        else:
            np.testing.assert_array_equal(result, wanted, strict=True)


def in_layout(layout, *arrays):
    """Arrays with their channels first, moved to where the layout has them."""
    return [np.ascontiguousarray(np.moveaxis(x, 1, -1)) if layout == "nhwc" else x for x in arrays]
