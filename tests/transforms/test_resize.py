import numpy as np
import pytest

import nnrun
from tests.support import assert_close, model_of, noise

X = noise(1, 4, 6, 8)


def run(model, x):
    return nnrun.Session(model, reference=True).run({"x": x})["y"]


def heads(g, x):
    split = g.Reshape(g.Transpose(g.Reshape(x, [1, 4, 48]), perm=(0, 2, 1)), [1, 48, 2, 2])
    merged = g.Reshape(g.Transpose(split, perm=(0, 2, 1, 3)), [2, 48, 2])
    return g.Reshape(g.Softmax(merged, axis=1), [1, -1])


@pytest.mark.parametrize(
    "build",
    [
        heads,
        lambda g, x: g.Softmax(g.Reshape(x, [1, -1])),
        lambda g, x: g.Resize(x, None, None, [1, 4, 12, 16]),
        lambda g, x: g.Concat(noise(1, 1, 48), g.Reshape(x, [1, 4, 48]), axis=1),
    ],
)
def test_a_fixed_batch_can_grow(build):
    model, batch = model_of(build, x=X), noise(3, 4, 6, 8)
    assert_close(run(model.resized(batch=3), batch), np.concatenate([run(model, x[None]) for x in batch]))


def test_flattened_sizes_follow_the_input():
    model = model_of(lambda g, x: g.Reshape(g.Transpose(x, perm=(0, 2, 3, 1)), [1, 48, 4]), x=X).resized([1, 4, 5, 3])
    assert model.outputs["y"].shape == (1, 15, 4)


def test_sizes_that_weights_depend_on_are_refused():
    model = model_of(lambda g, x: g.MatMul(g.Reshape(x, [1, 192]), noise(192, 2)), x=X)
    with pytest.raises(nnrun.Error, match="cannot take 'x' as 1x4x7x8"):
        model.resized({"x": (1, 4, 7, 8)})
