"""The vector polynomials, against float64."""

import math

import numpy as np
import pytest

import nnrun
from tests.support import model_of

erf = np.vectorize(math.erf)
SIZES = np.geomspace(1e-20, 80, 20_000)
X = np.concatenate([-SIZES, [0], SIZES, np.linspace(-8, 8, 20_001)]).astype(np.float32)
SPECIAL = np.array([np.nan, np.inf, -np.inf, 1e30, -1e30, 88.7, 89], np.float32)


def compiled(op, x, **attributes):
    session = nnrun.Session(model_of(lambda g, x: getattr(g, op)(x, **attributes), x=x))
    assert [time.step.routine for time in session.time_steps({"x": x})] == ["pointwise"]
    return session.run({"x": x})["y"]


@pytest.mark.parametrize(
    ("op", "exact", "relative", "absolute"),
    [
        ("Exp", np.exp, 3e-7, 0),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), 4e-7, 0),
        ("Softplus", lambda x: np.logaddexp(x, 0), 1e-5, 0),
        ("Floor", np.floor, 0, 0),
        ("Ceil", np.ceil, 0, 0),
        ("Tanh", np.tanh, 1e-6, 0),
        ("Erf", erf, 2e-6, 0),
        ("Gelu", lambda x: x * (1 + erf(x / math.sqrt(2))) / 2, 1e-6, 2e-7),
    ],
)
def test_accuracy(op, exact, relative, absolute):
    np.testing.assert_allclose(compiled(op, X), exact(X.astype(float)), rtol=relative, atol=absolute)


@pytest.mark.parametrize("op", ["Exp", "Sigmoid", "Tanh", "Erf", "Relu", "LeakyRelu", "HardSigmoid", "Elu", "Abs"])
def test_nan_and_infinity_come_out_as_in_the_reference(op):
    model = model_of(lambda g, x: getattr(g, op)(x), x=SPECIAL)
    expected = nnrun.Session(model, reference=True).run({"x": SPECIAL})["y"]
    np.testing.assert_allclose(compiled(op, SPECIAL), expected, rtol=1e-6, atol=1e-37)


def test_the_logarithm_over_all_floats():
    x = np.concatenate([np.geomspace(1e-45, 3.4e38, 20_000), np.linspace(0.5, 2, 20_001)]).astype(np.float32)
    np.testing.assert_allclose(compiled("Log", x), np.log(x.astype(float)), rtol=4e-7)
    special = np.float32([0, -0.0, -1, np.inf, -np.inf, np.nan])
    np.testing.assert_array_equal(compiled("Log", special), [-np.inf, -np.inf, np.nan, np.inf, np.nan, np.nan])


def test_gelu_keeps_nan():
    np.testing.assert_array_equal(compiled("Gelu", SPECIAL[:2]), SPECIAL[:2])


@pytest.mark.parametrize("length", [3, 40])
def test_softmax_honours_masks_and_spreads_nan(length):
    x = np.zeros((3, length), np.float32)
    x[0, 1:], x[1, 1], x[2] = -np.inf, np.nan, -np.inf
    y = nnrun.Session(model_of(lambda g, x: g.Softmax(x), x=x)).run({"x": x})["y"]
    assert y[0].tolist() == [1] + [0] * (length - 1)
    assert np.isnan(y[1:]).all()
