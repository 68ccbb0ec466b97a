import numpy as np
import pytest

from nnrun.graph import Dim, TensorType
from nnrun.graph.errors import UnsupportedError
from tests.support import graph_of, model_of, noise

ANY_LENGTH = TensorType(np.dtype(np.float32), (Dim(),))


@pytest.mark.parametrize("format", ["onnx", "ir"])
def test_a_branch_that_does_not_fit_the_new_sizes_is_refused(format):
    def build(g, x, condition):
        then_branch = graph_of(lambda g, x: g.Relu(x), x=ANY_LENGTH)
        else_branch = graph_of(lambda g, x: g.Add(x, noise(3)), x=ANY_LENGTH)
        return g.If(condition, x, then_branch=then_branch, else_branch=else_branch)

    model = model_of(build, x=ANY_LENGTH, condition=np.array(True))
    assert model.export(format)
    assert model.resized({"x": [3]}).export(format)
    with pytest.raises(UnsupportedError, match=r"(?s)branch .* without --shape.*Add"):
        model.resized({"x": [4]}).export(format)
