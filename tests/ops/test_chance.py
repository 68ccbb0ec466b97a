import numpy as np
import pytest

import nnrun
from tests.ops.checking import f32, run
from tests.support import model_of

MANY = np.zeros(20000, np.float32)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "mean", "deviation"),
    [
        ("RandomNormal", [], {"shape": MANY.shape, "mean": 3.0, "scale": 0.5}, 3, 0.5),
        ("RandomNormalLike", [MANY], {}, 0, 1),
        ("RandomUniform", [], {"shape": MANY.shape, "low": 2.0, "high": 5.0}, 3.5, 3 / 12**0.5),
        ("RandomUniformLike", [MANY], {}, 0.5, 1 / 12**0.5),
        ("Bernoulli", [MANY + 0.2], {}, 0.2, 0.4),
        ("Multinomial", [f32([[np.log(4), -np.inf, 0]])], {"sample_size": MANY.size}, 0.4, 0.8),
    ],
)
def test_distributions(op, inputs, attributes, mean, deviation):
    y = run(op, *inputs, **attributes, seed=5.0)
    assert (y.mean(), y.std()) == pytest.approx((mean, deviation), abs=0.03)  # over four standard errors
    assert (run(op, *inputs, **attributes, seed=5.0) == y).all()


def test_unseeded_numbers_are_not_folded_into_a_constant():
    session = nnrun.Session(model_of(lambda g: g.RandomUniform(shape=(8,))))
    assert (session.run({})["y"] != session.run({})["y"]).any()
