import numpy as np
import pytest

from nnrun.graph import STRING, format_shape
from nnrun.graph.errors import ShapeError
from nnrun.ops import OPERATORS
from tests.ops.checking import emitted, f32, run, typed


@pytest.mark.parametrize("op", [name for name in OPERATORS if name.startswith("Reduce")])
@pytest.mark.parametrize("dtype", [np.float16, np.int32])
def test_shapes(op, dtype):
    assert run(op, np.ones((2, 3, 4), dtype), [1]).shape == (2, 1, 4)
    assert run(op, np.ones((), dtype)).shape == ()
    assert run(op, np.ones(3, dtype), keepdims=0).shape == ()
    assert run(op, np.ones((0, 3), dtype), [-1], keepdims=0).shape == (0,)
    assert run(op, np.ones((0, 3), dtype), [0]).shape == (1, 3)
    assert run(op, np.ones((2, 3), dtype), noop_with_empty_axes=1).shape == (2, 3)


def test_totals_do_not_overflow_on_the_way():
    assert run("ReduceMean", np.full(4096, 60000, np.float16)) == 60000
    assert run("ReduceMean", np.int32([2**31 - 1] * 3)) == 2**31 - 1
    assert run("ReduceLogSumExp", f32([1e4, -np.inf])) == 1e4
    assert run("CumSum", np.ones(4000, np.float16), 0)[-1] == 4000


def test_an_integer_mean_rounds_towards_zero():
    assert run("ReduceMean", [[-2, -3], [2, 3]], [1], keepdims=0).tolist() == [-2, 2]


@pytest.mark.parametrize(("keepdims", "expected"), [(1, "?x1x?"), (0, "?x?")])
def test_unknown_axes_keep_the_rank(keepdims, expected):
    y = emitted("ReduceSum", typed(2, 1, 4), typed(1, dtype=np.int64), keepdims=keepdims)
    assert format_shape(y.type.dims) == expected


def test_top_k_keeps_ties_in_order():
    x = np.uint8([0, 7, 0, 7, 255])
    assert run("TopK", x, [4], outputs=2)[1].tolist() == [4, 1, 3, 0]
    assert run("TopK", x, [3], largest=0, outputs=2)[1].tolist() == [0, 2, 1]
    assert run("TopK", np.ones((0, 3)), [2]).shape == (0, 2)
    assert run("TopK", x, [0]).shape == (0,)


def test_unique_text_in_order_of_appearance():
    results = run("Unique", np.array(["b", "c", "a", "b"], STRING), sorted=0, outputs=4)
    assert [y.tolist() for y in results] == [["b", "c", "a"], [0, 1, 2], [0, 1, 2, 0], [2, 1, 1]]


def test_selections_from_scalars_and_empty_tensors():
    assert run("NonZero", np.zeros((0, 2))).shape == (2, 0)
    assert run("NonZero", 3).shape == (0, 1)
    assert run("Unique", np.zeros((0, 2)), outputs=4)[2].shape == (0,)
    assert run("Compress", np.zeros((0, 2)), [False, True], axis=1).shape == (0, 1)
    assert run("ArgMax", np.zeros((0, 2)), axis=1).shape == (0, 1)
    assert run("CumSum", np.zeros((2, 0)), 1, exclusive=1).shape == (2, 0)


@pytest.mark.parametrize(
    ("op", "inputs", "message"),
    [
        ("ReduceSum", [typed(2, 3), [2]], "out of range"),
        ("ReduceSum", [typed(2, 3), [1, -1]], "twice"),
        ("ArgMax", [typed(0, 3)], "empty"),
        ("TopK", [typed(3), [4]], "k is 4"),
        ("CumSum", [typed(3), 1], "out of range"),
    ],
)
def test_rules_refuse(op, inputs, message):
    with pytest.raises(ShapeError, match=message):
        emitted(op, *inputs)
