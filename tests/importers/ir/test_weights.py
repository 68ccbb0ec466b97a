"""The .bin file and its element types."""

import numpy as np
import pytest

import nnrun
from nnrun.graph.errors import MissingWeightsError, ModelError, UnsupportedError
from tests.importers.ir.handmade import Net, affine

ZEROS = np.zeros((1, 3), np.float32)


def widening(raw, type, shape):
    net = Net()
    net.const(b"\xff", "u8", "1")  # so that the next offset is unaligned
    return net.result(net.add("Convert", net.const(raw, type, shape), name="y", destination_type="f32"))


@pytest.mark.parametrize(
    ("type", "raw", "expected"),
    [
        ("f64", np.float64([1.5, -2]).tobytes(), [1.5, -2]),
        ("f16", b"\x00\x3c", [1]),
        ("bf16", b"\xc0\xbf", [-1.5]),
        ("boolean", b"\x00\x02", [0, 1]),
        ("u1", b"\xa0\x80", [1, 0, 1, 0, 0, 0, 0, 0, 1]),
        ("u2", b"\x39\x03", [1, 2, 3, 0, 3]),
        ("u4", b"\xf1\x02", [1, 15, 2]),
        ("i4", b"\xf7\x08", [7, -1, -8]),
        ("nf4", b"\x70\x0f", [-1, 0, 1]),
        ("f4e2m1", b"\x71\x0b", [0.5, 6, -1.5]),
        ("f8e4m3", b"\x7e", [448]),
        ("f8e5m2", b"\x7c\x3c", [np.inf, 1]),
        ("f8e8m0", b"\x80", [2]),
    ],
)
def test_element_types(type, raw, expected):
    assert widening(raw, type, len(expected)).run()["y"].tolist() == expected


def test_rows_of_packed_elements_are_not_padded():
    assert widening(b"\x21\x43\x65", "u4", "2,3").run()["y"].tolist() == [[1, 2, 3], [4, 5, 6]]


def test_normal_floats_are_openvinos():
    ov = pytest.importorskip("openvino")
    net = widening(bytes(range(0x10, 0x100, 0x22)), "nf4", 16)
    expected = ov.compile_model(
        ov.Core().read_model(net.text().encode(), net.weights), "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )()[0]
    assert net.run()["y"].tolist() == expected.tolist()


def test_strings():
    def strings(*header):
        net = Net()
        return net.result(net.const(np.int32(header).tobytes() + "aé".encode(), "string", "3", name="y")).run()["y"]

    assert strings(3, 0, 1, 1, 3).tolist() == ["a", "", "é"]
    with pytest.raises(ModelError, match="offsets of its strings"):
        strings(3, 0, 1, 1, 30)


def test_an_unknown_element_type_stops_only_the_run():
    net = Net()
    model = net.result(net.const(b"abc", "u3", "8", dims=(8,))).load()
    with pytest.raises(UnsupportedError, match="element type 'u3'"):
        nnrun.Session(model)


@pytest.mark.parametrize(("version", "outside"), [(10, np.float32), (11, np.float16)])
def test_fp16_is_computed_in_float32_from_float16_weights(version, outside):
    net = Net(version)
    x, large = net.parameter("1", "f16"), net.const(np.float16([60000]), "f16")
    net.result(net.add("Divide", net.add("Multiply", x, large), large, name="y", precision="FP16"))
    [weights] = [value.weights for value in net.load()._graph.constants()]
    assert (weights.dtype, weights.stored_dtype) == (np.float32, np.float16)
    y = net.run(x=np.array([4], outside))["y"]
    assert (y.dtype, y.item()) == (outside, 4)


def test_decompression_leaves_no_node():
    net = Net()
    w = net.add("Convert", net.const(np.float16([1, 2, 3]), "f16"), destination_type="f32")
    graph = net.result(net.add("Add", net.parameter("1,3"), w)).load()._graph
    assert [node.op for node in graph.nodes] == ["Add"]
    assert graph.constants()[0].weights.stored_dtype == np.float16


@pytest.mark.parametrize("name", ["模型 é.xml", "MODEL.XML"])
def test_weights_lie_beside_the_model(tmp_path, name):
    net, path = affine(), tmp_path / name
    path.write_text(net.text())
    path.with_suffix(".BIN" if name.isupper() else ".bin").write_bytes(net.weights)
    assert nnrun.Session(nnrun.load(path), reference=True).run({"x": ZEROS})["y"].tolist() == [[1, 2, 3]]


def test_weights_are_mapped_unless_a_copy_is_asked_for(tmp_path):
    net = Net()
    (tmp_path / "m.xml").write_text(net.result(net.const(np.zeros(100, np.float32))).text())
    (tmp_path / "m.bin").write_bytes(net.weights)
    models = [nnrun.load(tmp_path / "m.xml", lazy=lazy) for lazy in (True, False)]
    with (tmp_path / "m.bin").open("r+b") as file:
        file.write(np.float32(5).tobytes())
    assert [model._graph.constants()[0].weights.stored[0] for model in models] == [5, 0]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, r"m\.bin cannot be read.*needs 800 bytes, and 0 were found"),
        (b"", r"m\.bin has only 0 bytes, and the model needs 800"),
        (bytes(799), r"m\.bin has only 799 bytes, and the model needs 800"),
        (b"version https://git-lfs.github.com/spec/v1\n", r"m\.bin is a Git LFS pointer.*git lfs pull"),
    ],
    ids=["absent", "empty", "short", "pointer"],
)
@pytest.mark.parametrize("reference", [True, False])
def test_without_its_weights_a_model_has_shapes_but_does_not_run(tmp_path, content, message, reference):
    net = Net()
    shape, bias = net.const(np.int64([14, 14]), "i64"), net.const(np.ones((14, 14), np.float32))
    square = net.add("Reshape", net.parameter("196"), shape, dims=(14, 14))
    (tmp_path / "m.xml").write_text(net.result(net.add("Add", square, bias, name="y", dims=(14, 14))).text())
    if content is not None:
        (tmp_path / "m.bin").write_bytes(content)
    model = nnrun.load(tmp_path / "m.xml")
    assert model.outputs["y"].shape == (14, 14)
    with pytest.raises(MissingWeightsError, match=message):
        nnrun.Session(model, reference=reference).run({"x": np.zeros(196, np.float32)})


def test_a_model_from_memory_asks_for_its_weights():
    with pytest.raises(MissingWeightsError, match=r"12 bytes of weights.*--weights"):
        nnrun.Session(nnrun.load(affine().text().encode()), reference=True).run({"x": ZEROS})
