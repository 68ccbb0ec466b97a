"""Names, errors, composition, and what holds for every layer."""

import re

import numpy as np
import pytest

import nnrun
from nnrun.graph.errors import InputError, SecretError, ShapeError, UnsupportedError
from nnrun.ops import OPERATORS
from tests.api.builder.building import built, check
from tests.support import ROOT, assert_close, model_of, noise

X = noise(2, 3)
GUIDE = (ROOT / "docs" / "builder.md").read_text(encoding="utf-8")


def test_layers_and_weights_keep_their_names():
    b, weights = nnrun.Builder("tiny"), np.ones((1, 3))
    dense = b.fully_connected(b.input("x", ("batch", 3)), weights, name="dense")
    b.output("positive", b.rsqrt(dense, name="positive"))
    weights[:] = 0  # the model has its own copy
    model = b.build()
    assert (model.name, str(model.outputs["positive"])) == ("tiny", "float32 batch x 1")
    assert (model.layers["dense"].type, model.layers["positive"].op) == ("fully_connected", "Reciprocal")
    doubled = model.with_weights({"dense/weights": 2 * model.weights["dense/weights"]})
    assert_close(nnrun.Session(doubled).run({"x": X}, ["dense"])["dense"], 2 * X.sum(1, keepdims=True))


def test_a_builder_survives_a_failed_layer_and_builds_again():
    b = nnrun.Builder()
    x = b.input("x", (1, 2, 3, 3))
    b.output("first", b.relu(x))
    first = b.build()
    with pytest.raises(ShapeError, match=r"layer 'conv' \(convolution\).*channels"):
        b.convolution(x, np.ones((1, 1, 1, 5)), layout="nhwc", name="conv")
    assert b.build().digest == first.digest
    b.output("second", b.convolution(x, np.ones((1, 2, 1, 1)), name="conv"))
    assert (list(first.outputs), list(b.build().outputs)) == (["first"], ["first", "second"])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b, x: b.relu(x, name="x"), "'x' is taken"),
        (lambda b, x: b.output("x", b.relu(x)), "'x' is taken"),
        (lambda b, x: (b.output("y", x), b.output("y", x)), "not free"),
        (lambda b, x: b.build(), "no outputs"),
        (lambda b, x: b.add(x, nnrun.Builder().input("x", ())), "another Builder"),
        (lambda b, x: b.input("y", (-1, 3)), "None or a name"),
        (lambda b, x: b.cast(x, "float99"), "not an element type"),
        (lambda b, x: b.add(b.cast(x, "int32"), 0.5), "cannot hold"),
        (lambda b, x: b.add(x, b.cast(x, "int32")), "float32 and int32"),
        (lambda b, x: b.relu(b.split(x, 3, 1)), "one Tensor"),
        (lambda b, x: b.output("y", b.split(x, 3, 1)), "one Tensor"),
        (lambda b, x: b.convolution(b.quantize(x, 0.1), np.ones((1, 3, 1, 1))), "dequantize"),
        (lambda b, x: b.reshape(x, b.input("y", ("batch", 60)).shape), "free size"),
        (lambda b, x: b.pooling(x, "max", 2.5), "pooling.*unsuitable"),
        (lambda b, x: b.pooling(x, "mean", 2), "'max', 'average', 'l2'"),
        (lambda b, x: b.pooling(x, "max", (2, 2, 2)), "each of 2 axes"),
        (lambda b, x: b.pooling(x, "max", 2, layout="chw"), "'nchw', 'nhwc'"),
        (lambda b, x: b.pooling(x, "max", 9), "does not fit"),
        (lambda b, x: b.fully_connected(x, np.ones((4, 5))), "60 and 5"),
        (lambda b, x: b.batch_norm(x, np.zeros(2), 1), "batch_norm"),
        (lambda b, x: b.local_response_norm(x, 4), "odd"),
        (lambda b, x: b.broadcast_to(x, (1, 3, 1, 5)), "must have the shape"),
        (lambda b, x: b.permute(x, (0, 1, 1, 2)), "each of 4 axes once"),
        (lambda b, x: b.split(x, 2, 1), "no 2 equal parts"),
        (lambda b, x: b.slice(x, (0, 2, 0, 0), (1, 2, 1, 1)), "inside an axis of 3"),
        (lambda b, x: b.strided_slice(x, np.s_[:, 3]), "out of range"),
        (lambda b, x: b.pad(x, [0, 3, 0, 0], "reflect"), "cannot mirror"),
        (lambda b, x: b.space_to_batch(x, 2), "whole blocks"),
        (
            lambda b, x: b.lstm(b.mean(x, (2, 3)), nnrun.LstmCell(np.ones((4, 2, 3)), np.ones((4, 2, 3)))),
            "4x2x2, not 4x2x3",
        ),
        (lambda b, x: b.operator("Rellu", x), "Did you mean 'Relu'"),
        (lambda b, x: b.conditional(b.less(x, 0), lambda: x, lambda: x), "single bool"),
        (lambda b, x: b.conditional(b.constant(True), lambda: x, lambda: b.shape(x)), "same element types"),
        (lambda b, x: b.submodel(built(nnrun.Builder.relu, [X]), x), "takes 'x0' as float32 2x3"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    b = nnrun.Builder()
    with pytest.raises(nnrun.Error, match=message):
        mistake(b, b.input("x", (1, 3, 4, 5)))


@pytest.mark.parametrize(("x", "expected"), [(X + 9, X + 8), (X - 9, 9 - X), (X - 99, X - 99)])
def test_nested_conditionals(x, expected):
    def add_layers(b, x):
        mean = b.mean(x)

        def negative():
            return b.conditional(b.less(mean, -50), lambda: x, lambda: b.negate(x))

        return b.conditional(b.greater(mean, 0), lambda: (b.subtract(x, 1), mean), lambda: (negative(), mean))

    check(add_layers, [x], [expected, x.mean()])


def test_only_the_chosen_branch_runs():
    def add_layers(b, index):
        return b.conditional(b.less(index, 2), lambda: b.gather([5, 6], index), lambda: b.constant(-1))

    check(add_layers, [np.array(7)], np.array(-1))


def test_a_branch_s_tensors_stay_inside_it():
    b, inside = nnrun.Builder(), []
    x = b.input("x", (), bool)
    b.conditional(x, lambda: inside.append(b.logical_not(x)) or x, lambda: x)
    with pytest.raises(InputError, match="finished branch"):
        b.output("y", inside[0])


def test_a_built_model_can_be_resized():
    def add_layers(b, x):
        return b.conditional(b.less(b.mean(x), 9), lambda: b.batch_to_space(b.space_to_batch(x, 2), 2), lambda: x)

    x = noise(3, 1, 4, 6)
    model = built(add_layers, [noise(1, 1, 2, 2)]).resized(x.shape)
    assert_close(nnrun.Session(model).run({"x0": x})["y0"], x)


def test_a_submodel_can_be_used_twice():
    double = built(lambda b, x: b.multiply(x, 2), [X])
    check(lambda b, x: b.submodel(double, b.submodel(double, x)["y0"])["y0"], [X], 4 * X)


def test_each_use_of_a_submodel_has_its_own_state():
    total = model_of(lambda g, x: g.WriteState(g.Add(g.ReadState(0 * X, variable="sum"), x), variable="sum"), x=X)
    session = nnrun.Session(built(lambda b, x: [b.submodel(total, y)["y"] for y in (x, b.negate(x))], [X]))
    session.run({"x0": X})
    assert_close(np.stack(list(session.run({"x0": X}).values())), np.stack([2 * X, -2 * X]))


def test_a_secret_model_cannot_be_unwrapped():
    (data,) = built(nnrun.Builder.relu, [X]).export("nnr", password=bytes(32), secret=True).values()
    with pytest.raises(SecretError):
        built(lambda b, x: b.submodel(nnrun.load(data, password=bytes(32)), x), [X])


@pytest.fixture
def own_operators():
    before = set(OPERATORS)
    yield
    for name in set(OPERATORS) - before:
        del OPERATORS[name]


def test_any_operator_or_function_is_a_layer(own_operators):
    check(lambda b, x: b.operator("Einsum", x, x, equation="ij,kj"), [X], X @ X.T)

    @nnrun.operator("test.Roll", shape=lambda x, **_: x.shape)
    def roll(x, *, shift=1):
        return np.roll(x, shift)

    model = built(lambda b, x: b.negate(b.operator(roll, x, shift=2)), [X])
    assert_close(nnrun.Session(model).run({"x0": X})["y0"], -np.roll(X, 2))


def test_a_stand_in_is_stored_but_not_run():
    model = built(lambda b, x: b.relu(b.stand_in([x], [nnrun.TensorType("float32", (2, 7))], name="later")[0]), [X])
    model = nnrun.load(model.text)
    assert model.outputs["y0"].shape == (2, 7)
    with pytest.raises(UnsupportedError, match="later"):
        nnrun.Session(model)


def test_the_guide_lists_exactly_the_public_methods():
    methods = {name for name in dir(nnrun.Builder) if not name.startswith("_")}
    table = GUIDE[GUIDE.index("## Layers") : GUIDE.index("## LSTM")]
    rows = [line.split("|")[1] for line in table.splitlines() if line.startswith("| `")]
    assert {name for row in rows for name in re.findall(r"`(\w+)", row)} == methods
