import pytest

from nnrun.graph import Dim, format_shape
from nnrun.graph.errors import did_you_mean


@pytest.mark.parametrize(
    ("shape", "text"),
    [((1, 3, Dim()), "1x3x?"), ((Dim("batch_size"), Dim("phonemes")), "batch_size x phonemes"), ((), "scalar")],
)
def test_shapes_stay_readable(shape, text):
    assert format_shape(shape) == text


@pytest.mark.parametrize(
    ("typed", "meant"), [("relu1", "ReLU1"), ("conv1", "/features/features.0/conv1/Conv"), ("scroes", "scores")]
)
def test_a_mistyped_or_partial_name_gets_the_nearest(typed, meant):
    assert did_you_mean(typed, ["ReLU1", "/features/features.0/conv1/Conv", "scores"]) == f" Did you mean {meant!r}?"
    assert did_you_mean(typed, ["other"]) == ""
