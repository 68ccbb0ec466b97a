import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnrun
from nnrun.engine.planning import custom
from nnrun.ops import OPERATORS
from tests.engine.cases import attention, conv
from tests.support import assert_close, model_of, noise

X = noise(1, 4, 6, 6)


@pytest.fixture(autouse=True)
def nothing_stays_registered():
    operators = dict(OPERATORS)
    yield
    custom.REGISTERED.clear()
    OPERATORS.update(operators)


def routines(model, **settings):
    return [step.routine.split()[0] for step in nnrun.Session(model, **settings).plan().steps]


def spy_on(op, **options):
    calls = []

    @nnrun.routine(op, **options)
    def spy(*inputs, **attributes):
        calls.append(op)
        return OPERATORS[op](*inputs, **attributes)

    return calls


def test_a_routine_runs_the_layers_that_it_accepts():
    model = model_of(lambda g, x: g.Relu(conv(3, 5, 1, 1)(g, g.Relu(conv(5, 4, 3, 3)(g, x)))), x=X)
    expected = nnrun.Session(model).run({"x": X})["y"]
    calls = spy_on("Conv", accepts=lambda x, w, *_, group, **__: w.shape[2:] == (3, 3) and group == 1)
    assert routines(model) == ["spy", "pointwise", "direct"]
    assert set(routines(model, reference=True)) == {"numpy"}
    assert_close(nnrun.Session(model).run({"x": X})["y"], expected)
    assert calls == ["Conv"]
    assert nnrun.routines()["Conv"][:2] == ["spy", "convolution.depthwise"]


@pytest.mark.parametrize(("op", "count"), [("Gemm", 1), ("Sigmoid", 1), ("MatMul", 2), ("Softmax", 1), ("Div", 1)])
def test_neither_a_rewrite_nor_a_fusion_takes_its_layer_away(op, count):
    def build(g, x):
        y = g.Flatten(attention(g, x, x, x))
        return g.Gemm(g.Mul(y, g.Sigmoid(y)), noise(144, 2))

    model = model_of(build, x=X)
    expected = nnrun.Session(model).run({"x": X})["y"]
    calls = spy_on(op, accepts=lambda x, *_, **__: op != "MatMul" or x.ndim == 4)
    assert_close(nnrun.Session(model).run({"x": X})["y"], expected)
    assert len(calls) == count


def test_the_last_routine_wins_and_its_result_is_checked():
    spy_on("Relu")
    nnrun.routine("Relu")(lambda x: x[0])
    with pytest.raises(nnrun.Error, match="declared shape"):
        nnrun.Session(model_of(lambda g, x: g.Relu(x), x=X)).run({"x": X})


def test_a_routine_needs_an_operator():
    with pytest.raises(nnrun.Error, match="Did you mean 'Conv'"):
        nnrun.routine("Convv")


def test_an_operator_that_replaces_a_built_in_one_is_obeyed():
    nnrun.operator("Sigmoid", shape=lambda x: x.shape)(lambda x: x + 1)
    model = model_of(lambda g, x: g.Mul(x, g.Sigmoid(x)), x=X)
    np.testing.assert_array_equal(nnrun.Session(model).run({"x": X})["y"], X * (X + 1))


def test_the_user_s_code_is_never_entered_by_two_runs_at_once():
    inside, most = [], []

    @nnrun.routine("Relu")
    def lingering(x):
        inside.append(x)
        time.sleep(0.002)
        most.append(len(inside))
        return inside.pop()

    session = nnrun.Session(model_of(lambda g, x: g.Relu(x), x=X))
    with ThreadPoolExecutor(4) as callers:
        list(callers.map(session.run, [{"x": X}] * 20))
    assert most == [1] * 20
