import math

import ml_dtypes
import numpy as np
import pytest

import nnrun
from nnrun.graph.errors import RunError, ShapeError
from nnrun.ops import OPERATORS
from nnrun.ops.math.functions import FUNCTIONS, erf
from tests.ops.checking import emitted, f32, run, typed
from tests.support import model_of, noise

UNARY = [*FUNCTIONS, *(name for name, op in OPERATORS.items() if op.reference.__module__.endswith(".activations"))]
BINARY = ["Add", "Sub", "Mul", "Div", "Mod", "Pow", "Sum", "Mean", "Max", "Min", "PRelu", "GeGLU", "SwiGLU"]
ALONG_AN_AXIS = ["Softmax", "LogSoftmax", "Hardmax"]


@pytest.mark.parametrize("op", sorted({*UNARY, *BINARY}))
def test_every_shape_and_float_type_is_kept(op):
    for shape in [(3,), (0,), (2, 0, 3), (2, 0), *([] if op in ALONG_AN_AXIS else [()])]:
        for dtype in (np.float16, ml_dtypes.bfloat16, np.float32, np.float64):
            x = np.full(shape, 0.5, dtype)
            y = run(op, *[x] * (2 if op in BINARY else 1))
            assert (y.shape, y.dtype) == (shape, dtype)


@pytest.mark.parametrize("folded", [False, True])
def test_integer_division_rounds_towards_zero(folded):
    a, b = np.array([-5, 5, -5, 5, -4, -(2**62) - 1]), np.array([2, -2, -2, 2, 2, 2])
    model = model_of(lambda g, x: g.Div(a if folded else x, b), x=a)
    assert nnrun.Session(model).run({"x": a})["y"].tolist() == [-2, -2, 2, 2, -2, -(2**61)]


@pytest.mark.parametrize("op", ["Div", "Mod"])
def test_integer_division_by_zero_is_an_error(op):
    with pytest.raises(RunError, match="divided by zero"):
        run(op, [1, 2], [1, 0])


def test_integer_powers_are_exact_and_take_negative_exponents():
    assert run("Pow", [3, 2, -1, -1, 1], [39, -1, -3, -2, -7]).tolist() == [3**39, 0, -1, 1, 1]


@pytest.mark.parametrize(("dtype", "relative"), [(np.float32, 2.5e-7), (np.float64, 5e-16)])
def test_erf_is_accurate_to_the_last_places(dtype, relative):
    x = np.concatenate([np.linspace(-7, 7, 20011), 10.0 ** np.arange(-30, 30), [np.inf, -np.inf, np.nan]]).astype(dtype)
    np.testing.assert_allclose(erf(x), [math.erf(value) for value in x], rtol=relative, atol=0)
    assert erf(x).dtype == dtype and np.signbit(erf(dtype(-0.0)))


@pytest.mark.parametrize(
    ("op", "expected"),
    [("Sigmoid", [0, 1]), ("Softplus", [0, 1e4]), ("Mish", [0, 1e4]), ("Elu", [-1, 1e4]), ("Softmax", [0, 1])],
)
def test_large_inputs_do_not_overflow(op, expected):
    assert run(op, f32([-1e4, 1e4])).tolist() == expected


def test_activations_pass_nan_on():
    for op in ("Relu", "LeakyRelu", "Clip", "Elu", "Sigmoid", "HardSwish", "Gelu", "Softplus", "Softmax"):
        assert np.isnan(run(op, f32([np.nan]))).all(), op


def test_softmax_defaults_to_the_last_axis_and_honours_masks():
    assert (run("Softmax", np.zeros((2, 3, 4), np.float32)) == 1 / 4).all()
    assert run("Softmax", f32([3, -np.inf, 3])).tolist() == [0.5, 0, 0.5]
    np.testing.assert_allclose(run("LogSoftmax", f32([3, -np.inf, 3])), [-math.log(2), -np.inf, -math.log(2)])


def test_flat_prelu_slopes_lie_along_the_last_axis():
    y = run("PRelu", -np.ones((1, 3, 2, 3), np.float32), f32([1, 2, 3]))
    assert (y == [-1, -2, -3]).all()


def test_clip_bounds_of_shape_one_add_no_axis():
    assert run("Clip", f32(5), f32([0]), f32([2])).tolist() == 2


def test_dropout_is_the_identity_unless_training():
    x = noise(1000)
    assert (run("Dropout", x, f32(0.5)) == x).all()
    y, kept = run("Dropout", x, f32(0.75), True, seed=1, outputs=2)
    assert 200 < kept.sum() < 300 and (y == np.where(kept, 4 * x, 0)).all()


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Add", [typed(2, 3), typed(4)], {}, "2x3 and 4 do not broadcast"),
        ("Add", [typed(2), typed(2, dtype=np.int64)], {}, "float32 and int64"),
        ("Less", [typed(2), typed(2, dtype=np.float16)], {}, "float32 and float16"),
        ("Sigmoid", [typed(2, dtype=np.int32)], {}, "floating-point numbers, not int32"),
        ("Where", [typed(2), typed(2), typed(2)], {}, "bool"),
        ("PRelu", [typed(1, 3, 2, 2), typed(3)], {}, "cannot be broadcast"),
        ("PRelu", [typed(3), typed(2, 3)], {}, "cannot be broadcast"),
        ("Clip", [typed(3), typed(3)], {}, "single number"),
        ("Softmax", [typed(3)], {"axis": 1}, "out of range"),
        ("Gelu", [typed(3)], {"approximate": "fast"}, "'none', 'tanh'"),
        ("SwiGLU", [typed(2, 3), typed(3)], {}, "differ"),
    ],
)
def test_rules_refuse(op, inputs, attributes, message):
    with pytest.raises(ShapeError, match=message):
        emitted(op, *inputs, **attributes)
