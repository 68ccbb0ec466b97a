import mmap

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import nnrun
from nnrun.graph.errors import ModelError
from tests.importers.onnx.models import floats, load, one_node, parsed, run
from tests.support import assert_close, noise

NUMERIC = {name: number for name, number in TensorProto.DataType.items() if name not in ("UNDEFINED", "STRING")}


def holding(tensor):
    model = parsed("() => (w) {}")
    (model.graph.initializer if isinstance(tensor, TensorProto) else model.graph.sparse_initializer).append(tensor)
    return model


@pytest.mark.parametrize("raw", [True, False], ids=["raw", "typed"])
@pytest.mark.parametrize("shape", [(), (0, 2), (7,), (3, 6000)])
@pytest.mark.parametrize("name", NUMERIC)
def test_every_element_type_in_both_encodings(name, shape, raw):
    dtype = helper.tensor_dtype_to_np_dtype(NUMERIC[name])
    numbers = [1, 2, 0.5, 4] if "E8M0" in name else [1, 0, 1, 1, 0] if name[0] in "UB" else [1, -2, 0, -1, 1]
    expected = np.resize(numbers, shape).astype(dtype)
    tensor = numpy_helper.from_array(expected, "w") if raw else helper.make_tensor("w", NUMERIC[name], shape, expected)
    [actual] = run(holding(tensor))
    assert (actual.dtype, actual.shape, actual.tolist()) == (dtype, shape, expected.tolist())


def test_float16_in_int32_data_is_bit_patterns():
    tensor = TensorProto(name="w", data_type=TensorProto.FLOAT16, dims=[2], int32_data=[15360, 49152])
    assert run(holding(tensor))[0].tolist() == [1.0, -2.0]


def test_the_largest_integers_survive():
    for number in (np.uint64(2**64 - 1), np.int64(-(2**63)), np.uint32(2**32 - 1)):
        tensor = helper.make_tensor("w", helper.np_dtype_to_tensor_dtype(number.dtype), [], [number])
        assert run(holding(tensor))[0] == number


def test_strings_are_text():
    words = np.array([["é", ""], ["模型", "a\0b"]], object)
    assert run(holding(numpy_helper.from_array(words, "w")))[0].tolist() == words.tolist()


def sparse(indices):
    values, indices = numpy_helper.from_array(floats([5, 7]), "w"), numpy_helper.from_array(np.array(indices))
    return helper.make_sparse_tensor(values, indices, [2, 3])


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]], ids=["flat", "coordinates"])
def test_sparse_initializers_and_constants(indices):
    for model in (holding(sparse(indices)), one_node("Constant", sparse_value=sparse(indices))[0]):
        assert run(model)[0].tolist() == [[0, 5, 0], [0, 0, 7]]


@pytest.mark.parametrize("indices", [[1, 6], [-1, 2], [[0, 3], [1, 2]], [1, 2, 3]])
def test_bad_sparse_indices(indices):
    with pytest.raises(ModelError, match="sparse tensor 'w'"):
        run(holding(sparse(indices)))


@pytest.mark.parametrize(
    ("form", "value", "dtype"),
    [("float", 1.5, "f4"), ("floats", [1.5], "f4"), ("int", 3, "i8"), ("ints", [3], "i8"), ("strings", ["a"], object)],
)
def test_the_short_forms_of_a_constant(form, value, dtype):
    [y] = run(one_node("Constant", **{f"value_{form}": value})[0])
    assert (y.dtype, y.tolist()) == (dtype, value)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"dims": [3], "float_data": [1, 2]}, "holds 8 bytes.*need 12"),
        ({"dims": [3], "raw_data": bytes(16)}, "holds 16 bytes.*need 12"),
        ({"dims": [5000], "raw_data": bytes(8000)}, "holds 8,000 bytes.*need 20,000"),
        ({"dims": [-1]}, "impossible shape"),
        ({"dims": [0, 2**40, 2**40]}, "impossible shape"),
        ({"data_type": 99}, "element type 99"),
        ({"data_type": 0}, "no element type"),
    ],
)
def test_a_damaged_tensor(fields, message):
    with pytest.raises(ModelError, match=message):
        load(holding(TensorProto(**{"name": "w", "data_type": TensorProto.FLOAT} | fields)))


def test_large_weights_stay_in_the_mapped_file(tmp_path):
    path, weights = tmp_path / "model.onnx", noise(64, 64)
    path.write_bytes(holding(numpy_helper.from_array(weights, "w")).SerializeToString())
    owner = stored = nnrun.load(path)._graph.outputs["w"].weights.stored
    while isinstance(owner, np.ndarray):
        owner = owner.base
    assert isinstance(getattr(owner, "obj", owner), mmap.mmap)
    assert_close(stored, weights)
