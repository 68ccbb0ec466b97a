import numpy as np
import pytest

import nnrun
from tests.support import model_of, noise

X = noise(1, 3, 4, 5)


def negated(example, given):
    return nnrun.Session(model_of(lambda g, x: g.Neg(x), x=example)).run(given)["y"]


@pytest.mark.parametrize("x", [X.astype(float), np.asfortranarray(X), X.astype(">f4"), X.tolist()])
def test_ordinary_variations_give_the_same_result(x):
    np.testing.assert_array_equal(negated(X, {"x": x}), -X, strict=True)


def test_height_and_width_swapped_are_refused_with_both_shapes():
    with pytest.raises(nnrun.Error, match="must have the shape 1x3x4x5, but has 1x3x5x4"):
        negated(X, {"x": X.swapaxes(2, 3)})


@pytest.mark.parametrize(
    ("dtype", "given"), [("int32", [0.5]), ("int8", [300]), ("float32", [1e300]), ("float32", ["1"])]
)
def test_a_lossy_cast_is_refused(dtype, given):
    with pytest.raises(nnrun.Error, match=f"must be {dtype}"):
        negated(np.zeros(1, dtype), {"x": np.array(given)})


@pytest.mark.parametrize(("given", "message"), [({}, "No value was given"), ({"x": X, "xx": X}, "Did you mean 'x'")])
def test_inputs_go_by_name(given, message):
    with pytest.raises(nnrun.Error, match=message):
        negated(X, given)


@pytest.mark.parametrize("picture", ["cat.png", np.zeros((4, 5, 3), np.uint8)])
def test_a_picture_is_pointed_to_read_inputs(picture):
    with pytest.raises(nnrun.Error, match=r"For a picture, `nnrun\.read_inputs"):
        negated(X, {"x": picture})
