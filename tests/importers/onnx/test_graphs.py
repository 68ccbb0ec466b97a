import json

import numpy as np
import pytest
from onnx import helper

import nnrun
from nnrun.graph.errors import ModelError, UnsupportedError
from nnrun.ops import OPERATORS
from tests.importers.onnx.models import assert_agrees, floats, load, one_node, parsed, run
from tests.support import assert_close, noise

X = floats([-1, 2])
FUNCTION = '<domain: "custom", opset_import: ["": 11, "custom": 1]>'


def test_nodes_out_of_order_stale_shapes_and_initializers_among_the_inputs():
    model = parsed(
        """(float[2] x, float[2] w) => (float[7, 7] y) <float[2] w = {10, 20}, int32[9] a> {
            y = Add(a, w)
            a = Relu(x)
        }"""
    )
    assert list(load(model).inputs) == ["x"]
    assert str(load(model).outputs["y"]) == "float32 2"
    assert run(model, {"x": X})[0].tolist() == [10, 22]


def test_a_declared_rank_is_shown_where_none_can_be_inferred_but_is_not_trusted():
    model = parsed("(float[4] x, int64[n] sizes) => (float[2, 2] y) { y = Reshape(x, sizes) }")
    assert str(load(model).outputs["y"]) == "float32 ?x?"
    assert run(model, {"x": noise(4), "sizes": np.array([1, 1, 4])})[0].shape == (1, 1, 4)


def test_a_long_chain_in_reverse_order():
    steps = [f"t{index + 1} = Neg(t{index})" for index in reversed(range(3000))]
    assert len(load(parsed(f"(float[2] t0) => (t3000) {{ {' '.join(steps)} }}"))._graph.nodes) == 3000


def test_inputs_and_constants_can_be_outputs():
    outputs = run(parsed("(float[2] x) => (x, w, y) <float w = {3}> { y = Identity(x) }"), {"x": X})
    assert [y.tolist() for y in outputs] == [[-1, 2], 3, [-1, 2]]


def test_layers_and_tensors_keep_their_names():
    model = load(parsed('(float[1, 2, 2] x) => (z) { ["soft:max"] y = Softmax(x) z = Neg(y) }', opset=11))
    assert {layer for node in model._graph.nodes for layer in node.layers} == {("soft:max", "Softmax"), ("z", "Neg")}
    outputs = nnrun.Session(model).run({"x": np.zeros((1, 2, 2), np.float32)}, outputs=["y", "soft:max"])
    assert [y.tolist() for y in outputs.values()] == [[[[0.25] * 2] * 2]] * 2


def test_names_that_are_not_utf_8_become_text():
    data = parsed("(float[2] in_Q) => (out_Q) { out_Q = Neg(in_Q) }").SerializeToString().replace(b"_Q", b"_\xe9")
    assert nnrun.Session(nnrun.load(data)).run({r"in_\xe9": X})[r"out_\xe9"].tolist() == [1, -2]


def test_the_ways_to_write_a_free_size():
    model = parsed("(float[batch, ?, 1, 1, 0] x) => (x) {}")
    dims = model.graph.input[0].type.tensor_type.shape.dim
    dims[2].dim_value, dims[3].dim_param = -1, "?"
    assert str(load(model).inputs["x"]) == "float32 batch x ? x ? x ? x 0"


def test_metadata_gives_the_recipe_the_labels_and_the_properties():
    model = parsed("(float[2] x) => (x) {}", opset=13)
    recipe = json.dumps({"channels": "bgr", "mean": [1, 2, 3]})
    helper.set_model_props(model, {"nnrun.recipe": recipe, "nnrun.labels": '["cat", "狗"]', "licence": "MIT"})
    network = load(model)._network
    assert network.recipe == nnrun.Recipe(channels="bgr", mean=(1, 2, 3))
    assert (network.labels, network.properties) == (("cat", "狗"), {"licence": "MIT"})
    assert (network.format, network.version) == ("onnx", 13)


@pytest.mark.parametrize(
    ("key", "text"), [("recipe", "{"), ("recipe", '{"fit": 1}'), ("labels", "[1]"), ("labels", "")]
)
def test_bad_metadata(key, text):
    model = parsed("(float[2] x) => (x) {}")
    helper.set_model_props(model, {f"nnrun.{key}": text})
    with pytest.raises(ModelError, match=f"nnrun.{key}"):
        load(model)


def test_functions_take_attributes_defaults_and_omitted_inputs_and_have_their_own_opset():
    model = parsed(
        f"""(float[2, 3, 4] x) => (y, z) {{
            y = custom.Outer<slope = 0.5>(x)
            z = custom.Leaky(x)
        }}
        {FUNCTION} Outer<slope>(x) => (y) {{ z = custom.Leaky<alpha: float = @slope>(x) y = Softmax(z) }}
        {FUNCTION} Leaky<alpha: float = 0.25>(x, low) => (y) {{
            z = LeakyRelu<alpha: float = @alpha>(x)
            y = Clip(z, low)
        }}"""
    )
    x = noise(2, 3, 4)
    y, z = run(model, {"x": x})
    powers = np.exp(np.maximum(x, x / 2))
    assert_close(y, powers / powers.sum((1, 2), keepdims=True))
    assert_close(z, np.maximum(x, x / 4))


def test_overloads_of_a_function():
    model = parsed(
        f"""(float[2] x) => (y, z) {{ y = custom.F(x) z = custom.F:other(x) }}
        {FUNCTION} F(x) => (y) {{ y = Neg(x) }}
        <domain: "custom", overload: "other", opset_import: ["": 18]> F(x) => (y) {{ y = Abs(x) }}"""
    )
    assert [y.tolist() for y in run(model, {"x": X})] == [[1, -2], [1, 2]]


@pytest.mark.parametrize("op", ["Mish", "Gelu", "MeanVarianceNormalization"])
def test_an_operator_without_a_reference_runs_as_its_function_body(op, monkeypatch):
    model, feed = one_node(op, noise(2, 3, 4, 5), opset=22)
    [expected] = run(model, feed)
    monkeypatch.delitem(OPERATORS, op)
    assert {node.layers for node in load(model)._graph.nodes} == {(("node", op),)}
    assert_close(run(model, feed)[0], expected)


@pytest.mark.parametrize("flag", [True, False])
def test_nested_bodies_capture_values_and_constants(flag):
    model = parsed(
        """(float[n] x, bool flag) => (total, steps) <float w = {2}, int64 three = {3}> {
            total, steps = Loop<body = each (int64 i, bool go, float[n] sum) => (bool go, next, part) {
                part = If<
                    then_branch = a () => (float[n] scaled) { scaled = Mul(late, w) },
                    else_branch = b () => (float[n] shifted) { k = Cast<to = 1>(i) shifted = Add(x, k) }
                >(flag)
                next = Add(sum, part)
            }>(three, "", x)
            late = Neg(x)
        }"""
    )
    x, parts = X, [X * -2] * 3 if flag else [X, X + 1, X + 2]
    total, steps = run(model, {"x": x, "flag": flag})
    assert (total.tolist(), steps.tolist()) == ((x + sum(parts)).tolist(), np.stack(parts).tolist())


def test_a_body_follows_a_resized_model():
    model = parsed(
        """(float[2] x, bool flag) => (y) {
            y = If<then_branch = a () => (s) { s = Shape(x) }, else_branch = b () => (t) { t = Shape(x) }>(flag)
        }"""
    )
    resized = load(model).resized({"x": (5,)})
    assert nnrun.Session(resized).run({"x": noise(5), "flag": True})["y"].tolist() == [5]


def test_a_loop_that_counts_in_a_vector_and_breaks_without_a_first_condition():
    model = parsed(
        """(int64[1] limit) => (y) <int64 two = {2}> {
            y = Loop<body = each (int64[1] i, bool[1] go) => (bool[1] more, int64[1] row) {
                more = Less(i, two)
                row = Identity(i)
            }>(limit, "")
        }"""
    )
    assert run(model, {"limit": np.array([9])})[0].tolist() == [[0], [1], [2]]


def test_a_body_may_give_one_tensor_twice():
    model = parsed(
        """(float[3, 2] x, float[2] start) => (y, z) {
            y, z = Scan<num_scan_inputs = 1, body = each (float[2] sum, float[2] row) => (next, next) {
                next = Add(sum, row)
            }>(start, x)
        }"""
    )
    x = noise(3, 2)
    assert_close(run(model, {"x": x, "start": X})[1], x.cumsum(0) + X)


def test_the_batched_scan_of_opset_8():
    model = parsed(
        """(float[2, 4] start, float[2, 3, 4] x, float[4] step) => (y, z) {
            y, z = Scan<num_scan_inputs = 1, directions = [1],
                        body = b (float[4] s, float[4] r) => (float[4] n, float[4] o) {
                n = Add(s, r)
                o = Mul(n, step)
            }>("", start, x)
        }""",
        opset=8,
    )
    assert_agrees(model, {"start": noise(2, 4), "x": noise(2, 3, 4), "step": noise(4)})


UNKNOWN = """(float[2] x) => (float[4] z) <float[3] y> {
    y = custom.Scale<factor = 3.0>(x)
    z = Imagined(y)
}"""


def test_unknown_operators_load_with_their_declared_types_and_are_listed_together():
    model = load(parsed(UNKNOWN))
    assert [(node.op, node.attributes, str(node.outputs[0].type)) for node in model._graph.nodes] == [
        ("custom.Scale", {"factor": 3.0}, "float32 3"),
        ("ai.onnx.Imagined", {}, "float32 4"),
    ]
    with pytest.raises(UnsupportedError, match=r"(?s)custom\.Scale.*ai\.onnx\.Imagined"):
        nnrun.Session(model)


def test_operators_that_the_user_registers_run(monkeypatch):
    for name in ("custom.Scale", "ai.onnx.Imagined"):
        monkeypatch.setitem(OPERATORS, name, None)  # so that they are removed again

    @nnrun.operator("custom.Scale", shape=lambda x, factor: x.shape)
    def scale(x, *, factor=1.0):
        return x * factor

    @nnrun.operator("ai.onnx.Imagined")
    def twice(x):
        return np.tile(x, 2)

    assert run(parsed(UNKNOWN), {"x": X})[0].tolist() == [-3, 6, -3, 6]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = LeakyRelu<alfa = 0.1>(x)", r"layer 'y' \(LeakyRelu\).*no attribute 'alfa'. Did you mean 'alpha'"),
        ("y = ReduceSum<axes = [0]>(x)", "version 13 of the operator has no attribute 'axes'"),
        ("y = com.microsoft.Gelu<fast = 1>(x)", "'fast'"),
        ("y = Softmax<axis = 0.5>(x)", "'axis' is FLOAT, and must be INT"),
        ('y = com.microsoft.QuickGelu<alpha = "big">(x)', "'alpha' must be of the type float"),
        ("y = ImageScaler<bias: type_proto = float[2]>(x)", "'bias' cannot be a type"),
        ("y = Concat(x, x)", "'axis'"),
        ("y = Add(x)", "missing"),
        ('y = com.microsoft.FusedMatMul("", x)', "input 'a' is missing"),
        ("y = Relu(x, x)", "2 inputs"),
        ("y, z = Relu(x)", "2 outputs"),
        ("y = Cast<to = 77>(x)", "element type 77"),
        ("y = Relu(ghost)", "'ghost' is used, but"),
        ("z = Relu(x)", "'y' is used, but"),
        ("y = Relu(z) z = Relu(y)", "cycle"),
        ("y = Relu(x) y = Neg(x)", "'y' is written twice"),
        ("y = custom.Plain<gain = 2>(x)", "function Plain has no attribute 'gain'"),
        ("y = custom.Endless(x)", "calls itself"),
    ],
)
def test_a_malformed_graph_is_refused_with_its_cause(body, message):
    model = parsed(
        f"""(float[2] x) => (y) {{ {body} }}
        {FUNCTION} Plain(x) => (y) {{ y = Neg(x) }}
        {FUNCTION} Endless(x) => (y) {{ y = custom.Endless(x) }}"""
    )
    with pytest.raises(ModelError, match=message):
        load(model)


def test_functions_that_multiply_without_end_are_refused():
    functions = [f"{FUNCTION} F{n}(x) => (z) {{ y = custom.F{n + 1}(x) z = custom.F{n + 1}(y) }}" for n in range(30)]
    with pytest.raises(nnrun.LimitError, match="--limit nodes="):
        load(parsed("(float[2] x) => (y) { y = custom.F0(x) }" + " ".join(functions)))


def test_a_split_into_more_parts_than_it_has_outputs_fails_at_once():
    with pytest.raises(nnrun.Error, match="but it has 2 outputs"):
        run(*one_node("Split", X, num_outputs=2**40, outputs=2))


def test_a_newer_opset_is_named():
    with pytest.raises(UnsupportedError, match="opset 99"):
        load(parsed("(float[2] x) => (y) { y = Relu(x) }", opset=99))


def test_a_file_cut_off_anywhere_is_refused():
    model, _ = one_node("MatMul", noise(1, 40), noise(40, 40))
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in [*range(1, 120), *range(len(data) - 120, len(data))]:
        with pytest.raises(nnrun.Error):
            nnrun.Session(nnrun.load(data[:length]))
    with pytest.raises(ModelError, match=r"cut off at 3,000 bytes, and needs at least 6,\d\d\d"):
        nnrun.load(data[:3000])
