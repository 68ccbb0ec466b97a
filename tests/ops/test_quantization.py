import numpy as np
import pytest

from nnrun.graph.errors import ShapeError, UnsupportedError
from nnrun.ops.quant.gguf import FORMATS
from tests.ops.checking import emitted, f32, run, typed


def random_bytes(*shape, low=0):
    return np.random.default_rng(shape).integers(low, 256, shape, np.uint8)


def test_ties_go_to_even_before_the_zero_point_is_added():
    y = run("QuantizeLinear", f32([1, 3, 5, -1000, np.inf]), f32(2), np.int8(1))
    assert y.tolist() == [1, 3, 3, -128, 127]


def test_the_last_block_may_be_short():
    y = run("DequantizeLinear", np.uint8([[1, 2, 3, 4, 5]]), f32([[1, 10, 100]]), np.uint8([[0, 1, 2]]), block_size=2)
    assert y.tolist() == [[1, 2, 20, 30, 300]]


def test_scalars_and_empty_tensors():
    for shape in [(), (0, 3)]:
        q, scale, zero = run("DynamicQuantizeLinear", np.zeros(shape, np.float32), outputs=3)
        assert (scale, zero) == (1, 0)
        assert run("QuantizeLinear", run("DequantizeLinear", q, scale[None], zero[None]), scale).shape == shape


@pytest.mark.parametrize("depth", [0, 7, 258, 3001])
def test_integer_products_are_exact_beyond_float32(depth):
    a, b = random_bytes(3, depth, low=250), random_bytes(depth, 3, low=250)
    rows, columns = np.uint8([0, 1, 2]), np.uint8([3, 0, 1])
    expected = (a.astype(int) - rows[:, None]) @ (b.astype(int) - columns)
    assert (run("MatMulInteger", a, b, rows, columns) == expected).all()
    y = run("ConvInteger", a[..., None], b.T[..., None], None, columns)
    assert (y[..., 0] == a.astype(int) @ (b.astype(int) - columns)).all()


def test_qlinear_conv_has_a_scale_for_each_filter_and_pads_with_the_zero_point():
    x, w = np.uint8([[[12, 14]]]), np.int8([[[1, 1]], [[3, -1]]])
    scales = (f32(0.5), np.uint8(10), w, f32([1, 2]), np.int8([0, 1]), f32(0.5), np.uint8(100))
    y = run("QLinearConv", x, *scales, np.int32([1, -1]), pads=(1, 0))
    assert y.tolist() == [[[103, 107], [90, 90]]]


@pytest.mark.parametrize("name", FORMATS)
def test_gguf_blocks_decode_as_in_onnx(name):
    from onnx import helper
    from onnx.reference import ReferenceEvaluator

    x, shape = random_bytes(8 * FORMATS[name].record.itemsize), (4, 2 * FORMATS[name].elements)
    node = helper.make_node("DequantizePacked", ["x"], ["y"], format=name, shape=shape)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(node).run(None, {"x": x})
    np.testing.assert_array_equal(run("DequantizePacked", x, format=name, shape=shape), expected, strict=True)


def test_a_gguf_format_with_a_codebook_is_refused():
    with pytest.raises(UnsupportedError, match="gguf:iq1_s"):
        run("DequantizePacked", random_bytes(50), format="gguf:iq1_s", shape=(256,))


@pytest.mark.parametrize("grouping", [{"bits": 3}, {"radix": 3, "group_size": 5}, {"radix": 7, "group_size": 22}])
@pytest.mark.parametrize("word", [np.uint8, np.uint32])
def test_unpacking_undoes_packing(grouping, word):
    codes = random_bytes(23, 2) % 3
    packed = run("Pack", codes, axis=0, output_type=np.dtype(word), **grouping)
    assert (run("Unpack", packed, 23, axis=0, **grouping) == codes).all()


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("QuantizeLinear", [typed(2, 3), typed(2)], {}, "axis 1 needs"),
        ("QuantizeLinear", [typed(2, 8), typed(2, 3)], {"block_size": 4}, "2x3 and 2x2"),
        ("DequantizeLinear", [typed(2, dtype=np.int8), typed(), np.uint8(0)], {}, "int8 and uint8"),
        ("MatMulInteger", [typed(2, 3, dtype=np.uint8), random_bytes(3, 4), random_bytes(3)], {}, "first operand"),
        ("DequantizePacked", [random_bytes(17)], {"format": "gguf:q4_0", "shape": (32,)}, "17 and 18"),
    ],
)
def test_rules_refuse(op, inputs, attributes, message):
    with pytest.raises(ShapeError, match=message):
        emitted(op, *inputs, **attributes)
