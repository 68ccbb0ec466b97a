import io
import json
from dataclasses import replace

import ml_dtypes
import numpy as np
import onnx
import pytest

import nnrun
from nnrun.exporters.onnx import wire
from nnrun.graph import MAIN, Network, Recipe, TensorType, Weights
from nnrun.graph.errors import UnsupportedError
from nnrun.importers.onnx import read_onnx
from nnrun.importers.source import Source
from nnrun.ops import interpret
from tests.exporters.onnx_support import exported, in_onnxruntime
from tests.node_cases import node_cases
from tests.ops.checking import typed
from tests.support import SAMPLES, SHARED, assert_close, graph_of, model_of, needs_shared, noise

X = noise(2, 3, 4)


def parsed(source, opset=None):
    return onnx.load_from_string(exported(source, opset))


def op_types(model):
    return [node.op_type for node in model.graph.node]


@pytest.mark.parametrize("opset, at_least", [(None, 1570), (13, 1080), (20, 1200), (29, 1570)])
def test_node_cases_survive_a_round_trip(opset, at_least):
    """Every case that nnrun passes is either refused, or passes the checker and gives the same answers."""
    survivors = 0
    for case in node_cases():
        if case.is_expanded or case.name == "test_loop16_seq_none":  # its result is optional to nnrun alone
            continue
        network = read_onnx(Source(case.data))
        try:
            case.check(lambda inputs: interpret(network.stages[MAIN], inputs))  # noqa: B023
            again = read_onnx(Source(exported(network, opset))).stages[MAIN]
        except (AssertionError, UnsupportedError):
            continue
        try:
            case.check(lambda inputs: interpret(again, inputs))  # noqa: B023
        except AssertionError as error:
            raise AssertionError(case.name) from error
        survivors += 1
    assert survivors >= at_least


@pytest.mark.parametrize("opset, share", [(11, 1 / 12), (12, 1 / 12), (13, 1 / 4)])
@pytest.mark.parametrize("target", [13, None])
def test_softmax_keeps_the_meaning_of_its_opset(opset, share, target):
    text = f'<ir_version: 7, opset_import: ["": {opset}]> g (float[2,3,4] x) => (float[2,3,4] y) {{y = Softmax(x)}}'
    network = read_onnx(Source(onnx.parser.parse_model(text).SerializeToString()))
    [y] = in_onnxruntime(exported(network, target), x=0 * X)
    assert_close(y, np.full_like(X, share))


@pytest.mark.parametrize("opset, ir_version", [(13, 7), (17, 8), (19, 9), (21, 10), (23, 11)])
def test_the_lowest_ir_version(opset, ir_version):
    model = parsed(graph_of(lambda g, x: g.Relu(x), x=X), opset)
    assert (model.opset_import[0].version, model.ir_version) == (opset, ir_version)


def test_the_default_opset_rises_only_for_what_cannot_be_lowered():
    assert parsed(graph_of(lambda g, x: g.Swish(g.Gelu(x)), x=X)).opset_import[0].version == 17
    assert parsed(graph_of(lambda g, x: g.Pad(x, [1] * 6, mode="wrap"), x=X)).opset_import[0].version == 19


def test_a_model_that_was_onnx_keeps_its_newer_operators():
    network = Network({MAIN: graph_of(lambda g, x: g.Gelu(x), x=X)}, format="onnx", version=20)
    assert op_types(parsed(network)) == ["Gelu"]


@pytest.mark.parametrize("opset", [12, 30])
def test_an_opset_out_of_range(opset):
    with pytest.raises(UnsupportedError, match="13 to 29"):
        exported(graph_of(lambda g, x: g.Relu(x), x=X), opset)


def test_all_obstacles_are_listed_at_once():
    def build(g, x):
        unknown = g.placeholder("acme.Magic", [x], {}, [x.type])
        return [*unknown, g.Pad(x, [1] * 6, mode="wrap"), g.ReadState(np.ones(3), variable="memory")]

    with pytest.raises(UnsupportedError, match=r"(?s)acme\.Magic.*Pad with mode=wrap.*needs opset 19.*'memory'"):
        exported(graph_of(build, x=X), 13)


def test_names_and_order_are_kept():
    def build(g, **inputs):
        y = g.Relu(inputs["z:0"])
        return {"两": y, "again": y, "a": inputs["a"], "copy": inputs["a"], "fixed": g.constant(X)}

    data = exported(graph_of(build, **{"z:0": typed("batch", 3, None), "a": X, "unused": X}))
    graph = onnx.load_from_string(data).graph
    assert [x.name for x in graph.input] == ["z:0", "a", "unused"]
    assert [y.name for y in graph.output] == ["两", "again", "a", "copy", "fixed"]
    assert onnx.helper.printable_type(graph.input[0].type) == "FLOAT, batchx3x?"
    results = in_onnxruntime(data, **{"z:0": X, "a": -X, "unused": X})
    np.testing.assert_array_equal(results, [X.clip(0), X.clip(0), -X, -X, X])


def test_operands_are_cast_to_what_the_schema_takes():
    x = np.array([[200, 100, 3]], np.uint8)
    graph = graph_of(lambda g, x: g.Reshape(g.Add(x, x), np.array([3], np.int32)), x=x)
    assert_close(in_onnxruntime(exported(graph, 13), x=x)[0], np.array([144, 200, 6], np.uint8))


def test_half_precision_weights_stay_narrow():
    stored = noise(4, 100).astype(np.float16)
    weights = Weights(np.dtype(np.float32), stored.shape, stored.dtype, lambda: stored)
    data = exported(graph_of(lambda g, x: g.MatMul(x, weights), x=X))
    assert len(data) < 1.5 * stored.nbytes
    assert_close(in_onnxruntime(data, x=X)[0], X @ stored.astype(np.float32))


@pytest.mark.parametrize("dtype", [bool, np.float64, ml_dtypes.bfloat16, ml_dtypes.int4, ml_dtypes.uint2, object])
def test_large_constants_of_any_type(dtype):
    table = (np.arange(5 * 21).reshape(5, 21).T % 3).astype(str if dtype is object else dtype).astype(dtype)
    [initializer] = parsed(graph_of(lambda g: g.constant(table))).graph.initializer
    np.testing.assert_array_equal(onnx.numpy_helper.to_array(initializer), table, strict=True)


def test_external_data_does_not_grow_on_a_second_save(tmp_path, monkeypatch):
    monkeypatch.setattr(wire, "LARGEST_FILE", 2000)
    a, b, path = noise(4, 300), noise(300, 5), tmp_path / "large.onnx"
    model_of(lambda g, x: g.MatMul(g.MatMul(x, a), b), x=X).save(path)
    before = {file.name: file.stat().st_size for file in tmp_path.iterdir()}
    nnrun.load(path).save(path)
    assert {file.name: file.stat().st_size for file in tmp_path.iterdir()} == before
    assert before["large.onnx"] < 2000 < before["large.onnx.data"]
    onnx.checker.check_model(path, full_check=True)
    assert_close(in_onnxruntime(path, x=X)[0], X @ a @ b)


def test_bodies_refer_to_the_outer_scope():
    shared = Weights.of(noise(4, 40))

    def build(g, flag, x):
        then_branch = graph_of(lambda g, x, y: [g.MatMul(x, shared), y], x=X, y=X)
        else_branch = graph_of(lambda g, x, y: [g.MatMul(y, shared), g.Neg(x)], x=X, y=X)
        return g.If(flag, x, g.Relu(x), then_branch=then_branch, else_branch=else_branch, outputs=2)

    graph = graph_of(build, flag=np.array(True), x=X)
    data = exported(graph)
    assert len(onnx.load_from_string(data).graph.initializer) == 1
    for flag in (np.array(True), np.array(False)):
        for actual, expected in zip(in_onnxruntime(data, flag=flag, x=X), interpret(graph, [flag, X]), strict=True):
            assert_close(actual, expected)


def test_a_loop_with_only_a_trip_count():
    def build(g, x):
        body = graph_of(lambda g, i, go, x: [go, g.Neg(x)], i=np.array(0), go=np.array(True), x=X)
        return g.Loop(3, None, x, body=body, captures=1)

    assert_close(in_onnxruntime(exported(graph_of(build, x=X)), x=X)[0], np.stack([-X] * 3))


def test_a_variable_becomes_an_input_and_an_output():
    def build(g, x):
        total = g.Add(g.ReadState(g.Expand(np.float32(0), g.Shape(x)), variable="total"), x)
        g.WriteState(total, variable="total")
        return g.Neg(total)

    data = exported(graph_of(build, x=X))
    assert [y.name for y in onnx.load_from_string(data).graph.output] == ["y", "total.next"]
    _, total = in_onnxruntime(data, x=X, total=0 * X)
    assert_close(in_onnxruntime(data, x=X, total=total)[0], -2 * X)


def test_the_recipe_and_the_labels_travel_along():
    graph = graph_of(lambda g, x: g.Relu(x), x=TensorType(X.dtype, (1, 3, 8, 8)))
    network = Network(
        {MAIN: graph}, "name", recipe=Recipe(channels="bgr", mean=(1.0, 2.0, 3.0)), labels=("café", "<b>")
    )
    network = replace(network, properties={"licence": "MIT"})
    again = read_onnx(Source(exported(network)))
    assert replace(again, stages=network.stages, format="", version=0) == network
    assert json.loads(parsed(network).metadata_props[-1].value) == ["café", "<b>"]


def saved(path, opset=None):
    nnrun.load(path).save(file := io.BytesIO(), format="onnx", opset=opset)
    onnx.checker.check_model(file.getvalue(), full_check=True)
    return file.getvalue()


def test_the_sample_ir_gives_what_its_onnx_twin_gives():
    [path] = SAMPLES.rglob("*.xml")
    feed = nnrun.read_inputs(nnrun.load(path))
    assert_close(in_onnxruntime(saved(path), **feed)[0], in_onnxruntime(path.with_suffix(".onnx"), **feed)[0], 1e-3)


@needs_shared
@pytest.mark.parametrize(
    "name",
    [
        "v3/face-detection-retail-0004-fp16",
        "v10/face-detection-retail-0004-int8",
        "v11/face-detection-retail-0004-fp16",
        "v4/face-detection-adas-binary-0001-int1",
    ],
)
def test_published_detectors_find_the_face(name):
    path = SHARED / "models/ir" / f"{name}.xml"
    model = nnrun.load(path)
    feed = nnrun.read_inputs(model, [SHARED / "photos/astronaut.png"])
    [expected] = nnrun.Session(model, reference=True).run(feed).values()
    [actual] = in_onnxruntime(saved(path, opset=13), **feed)
    assert expected[0, 0, 0, 2] > 0.9
    assert_close(actual[0, 0, 0], expected[0, 0, 0], 1e-2 if "int" in name else 1e-4)


@needs_shared
def test_a_published_model_with_branches():
    path = SHARED / "models/onnx/silero_vad.onnx"
    feed = {"input": noise(1, 576), "state": noise(2, 1, 128), "sr": np.array(16000)}
    for actual, expected in zip(in_onnxruntime(saved(path), **feed), in_onnxruntime(path, **feed), strict=True):
        assert_close(actual, expected)
