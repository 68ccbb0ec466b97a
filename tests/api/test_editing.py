import numpy as np
import pytest

import nnrun
from nnrun.graph import Layer, TensorType
from nnrun.graph.errors import InputError, ShapeError
from tests.stored.specimen import assert_runs, specimen
from tests.support import assert_close, graph_of, model_of, noise

X, W, B = noise(2, 9), noise(9, 9), noise(9)
HIDDEN = X @ W + B


def chain(g, x):
    with g.standing_for(Layer("product", "FullyConnected")):
        x = g.MatMul(x, g.constant(W, name="w"))
    with g.standing_for(Layer("sum", "Add")):
        x = g.Add(x, g.constant(B, name="b"))
    with g.standing_for(Layer("relu", "ReLU")):
        return g.Relu(x)


@pytest.fixture
def model():
    model = model_of(chain, x=X)
    text = model.text
    yield model
    assert model.text == text  # no edit touches the original


def assert_gives(model, expected, x=X):
    for each in (model, nnrun.load(model.export("nnr")["model.nnr"])):
        [y] = nnrun.Session(each, reference=True).run(dict.fromkeys(each.inputs, x)).values()
        assert_close(y, expected)


def test_layers_by_name_and_position(model):
    assert [layer.name for layer in model.layers] == ["product", "sum", "relu"]
    layer = model.layers["product"]
    assert layer is model.layers[0] and model.layers.index("relu") == 2 and model.layers[-1].op == "Relu"
    assert (layer.op, layer.type, layer.inputs) == ("MatMul", "FullyConnected", ("x", "w"))
    assert layer.outputs == {"product": TensorType(X.dtype, (2, 9))}
    assert "sum" in model.layers and "w" not in model.layers
    with pytest.raises(nnrun.Error, match=r"^The model has no layer named 'rel'\. Did you mean 'relu'"):
        model.layers["rel"]


def test_weights_are_read_only(model):
    assert list(model.weights) == ["w", "b"] and model.weights.get("c") is None
    assert np.array_equal(model.layers["sum"].weights["b"], B)
    with pytest.raises(ValueError, match="read-only"):
        model.weights["w"][0] = 0


def test_replaced_weights_are_copied_and_keep_their_type(model):
    new = np.ones(9)
    edited = model.with_weights({"b": new})
    new[:] = 5
    assert_gives(edited, np.maximum(X @ W + 1, 0))
    assert edited.digest != model.digest == edited.with_weights({"b": B}).digest


def test_weights_that_do_not_fit_are_refused(model):
    with pytest.raises(ShapeError, match="layer 'sum'"):
        model.with_weights({"b": np.ones(4)})
    for wrong in ([1e300] * 9, ["a"] * 9):
        with pytest.raises(InputError, match="float32, which cannot hold"):
            model.with_weights({"b": wrong})
    with pytest.raises(InputError, match="names a layer"):
        model.with_weights({"sum": B})


def test_named_weights_are_added_stored_used_and_removed(model):
    added = nnrun.load(model.with_weights({"gain": np.float32(3)}).export("nnr")["model.nnr"])
    assert added.weights["gain"] == 3 and "gain" not in added.without_weights("gain").weights
    used = added.with_layer("scale", "Mul", "gain", after="sum")
    assert_gives(used.with_weights({"gain": 2}), np.maximum(2 * HIDDEN, 0))
    with pytest.raises(InputError, match="in use"):
        used.without_weights("gain")


@pytest.mark.parametrize(
    ("after", "expected"),
    [("x", np.maximum(np.clip(X, -1, 0.5) @ W + B, 0)), ("sum", np.clip(HIDDEN, 0, 0.5)), ("y", HIDDEN.clip(0, 0.5))],
)
def test_a_layer_is_spliced_in(model, after, expected):
    edited = model.with_layer("clip", "Clip", -1.0, 0.5, after=after)
    assert list(edited.outputs) == ["y"]
    assert_gives(edited, expected)


def test_a_layer_is_added_as_an_output(model):
    last = model.with_layer("best", "ArgMax", "y", axis=1, keepdims=0)
    assert_gives(last, HIDDEN.argmax(1))
    side = model.with_layer("half", "Cast", "sum", to=np.float16).with_layer("t", "Transpose", "x", perm=[1, 0])
    assert list(map(str, side.outputs.values())) == ["float32 2x9", "float16 2x9", "float32 9x2"]


def test_a_layer_is_removed(model):
    assert_gives(model.without_layer("relu"), HIDDEN)
    assert_gives(model.without_layer("sum"), np.maximum(X @ W, 0))
    assert list(model.without_layer("sum").weights) == ["w"]


def test_a_layer_is_reconnected_even_to_a_later_one(model):
    assert_gives(model.reconnected("sum", {1: "x"}), np.maximum(X @ W + X, 0))
    later = model.with_layer("minus", "Neg", "x").reconnected("product", {0: "minus"}).cut(outputs=["y"])
    assert [layer.name for layer in later.layers] == ["minus", "product", "sum", "relu"]
    assert_gives(later, np.maximum(B - X @ W, 0))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: m.reconnected("product", {0: "relu"}), "depend on its own output"),
        (lambda m: m.with_layer("loop", "Add", "relu", after="product"), "depend on its own output"),
        (lambda m: m.reconnected("relu", {3: "x"}), "has 1 inputs"),
        (lambda m: m.reconnected("sum", {1: None}), "is missing"),
        (lambda m: m.with_layer("sum", "Neg", "x"), "not free"),
        (lambda m: m.with_layer("new", "Relo", "x"), "Did you mean 'Relu'"),
        (lambda m: m.with_layer("new", "Softmax", "x", axis="1"), "cannot be '1'"),
        (lambda m: m.with_layer("new", "Transpose", after="x"), "layer 'product'"),
    ],
)
def test_an_impossible_edit_is_refused(model, edit, message):
    with pytest.raises(nnrun.Error, match=message):
        edit(model)


def test_cutting(model):
    assert_gives(model.cut(inputs=["product"], outputs=["sum"]), X + B)


def test_stages_are_added_found_removed_and_squashed(model):
    before, after = model_of(lambda g, raw: g.Neg(raw), raw=X), model_of(lambda g, z: {"top": g.Sqrt(z)}, z=X)
    staged = model.with_stage("post", after).with_stage("pre", before, before="main")
    assert list(staged.stages) == ["pre", "main", "post"]
    assert (list(staged.inputs), list(staged.outputs)) == (["raw"], ["top"])
    assert staged.stages["main"].digest == model.digest == staged.without_stage("pre").without_stage("post").digest
    assert list(staged.squashed().stages) == ["main"] and len(staged.squashed().layers) == 5
    for each in (staged, staged.squashed()):
        assert_gives(each, np.sqrt(np.maximum(B - X @ W, 0)))
    assert_gives(staged.without_layer("sum").with_stage("pre", model_of(lambda g, x: x, x=X)), np.sqrt((X @ W).clip(0)))


def test_a_stage_that_does_not_fit_is_refused(model):
    with pytest.raises(ShapeError, match="gives 'y' as float32 2x9, and 'post' takes float32 9"):
        model.with_stage("post", model_of(lambda g, z: z, z=B))
    with pytest.raises(InputError, match="meets no other"):
        model.with_stage("post", model_of(lambda g, a, b: g.Add(a, b), a=X, b=X))
    with pytest.raises(InputError, match="main stage cannot"):
        model.without_stage("main")


def test_optimizing_keeps_the_stages():
    optimized = specimen().optimized()
    assert list(optimized.stages) == ["preprocess", "main"]
    assert_runs(optimized)


def test_float16_is_only_for_weights_that_it_suits():
    weights = {"suited": np.append(noise(99), np.float32(-np.inf)), "huge": noise(100) * 1e6, "tiny": noise(100) * 1e-7}

    def build(g, x):
        branch = graph_of(lambda g: g.Identity(weights["suited"]))
        inner = g.If(x, then_branch=branch, else_branch=branch)
        return [inner, *map(g.Identity, (*weights.values(), np.array(0.1, np.float32)))]

    model = model_of(build, x=np.array(True)).with_float16_weights()
    rounded = weights["suited"].astype(np.float16).astype(np.float32)
    results = nnrun.Session(model, reference=True).run({"x": True}).values()
    for y, expected in zip(results, [rounded, rounded, weights["huge"], weights["tiny"], np.float32(0.1)], strict=True):
        assert y.dtype == np.float32 and np.array_equal(y, expected)
