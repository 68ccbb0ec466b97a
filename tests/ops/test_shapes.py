import itertools

import ml_dtypes
import numpy as np
import pytest

from nnrun.graph import STRING, TensorType, format_shape
from nnrun.graph.errors import RunError, ShapeError
from tests.ops.checking import emitted, f32, run, typed
from tests.support import graph_of

END = 2**63 - 1
VIEWS = [
    ("Identity", [], {}),
    ("Reshape", [[2, 2, 2, 3]], {}),
    ("Flatten", [], {"axis": 2}),
    ("Squeeze", [], {}),
    ("Unsqueeze", [[0, -1]], {}),
    ("Transpose", [], {}),
    ("Expand", [[5, 1, 1, 1]], {}),
    ("Slice", [[-1], [-END], [0], [-2]], {}),
    ("Split", [], {"num_outputs": 1}),
]


@pytest.mark.parametrize(("op", "others", "attributes"), VIEWS)
@pytest.mark.parametrize("dtype", [np.float32, bool, STRING, ml_dtypes.int4])
def test_rearrangements_are_views(op, others, attributes, dtype):
    x = np.zeros((6, 1, 8), dtype)[..., ::2].T
    assert np.shares_memory(run(op, x, *others, **attributes), x)


def shape_of(build, **inputs):
    return format_shape(graph_of(build, **inputs).outputs["y"].type.dims)


def size(g, x, axis):
    return g.Unsqueeze(g.Gather(g.Shape(x), axis), [0])


def expand_as_exported(g, x):
    shape = g.Concat(size(g, x, 0), [-1], size(g, x, 1), axis=0)
    ones = g.ConstantOfShape(g.Shape(shape), value=np.ones(1, np.int64))
    return g.Expand(np.zeros((1, 5, 1)), g.Where(g.Equal(shape, g.Mul(ones, -1)), ones, shape))


def through_int32(g, x):
    return g.ConstantOfShape(g.Cast(g.Cast(g.Shape(x), to=np.dtype(np.int32)), to=np.dtype(np.int64)))


def half_known(g, x):
    rounded = g.Cast(g.Sqrt(g.Cast(size(g, x, 1), to=np.dtype(np.float32))), to=np.dtype(np.int64))
    return g.Reshape(x, g.Concat(size(g, x, 0), rounded, rounded, [12], axis=0))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda g, x: g.Reshape(x, [0, 0, -1, 4]), "N x S x 3 x 4"),
        (lambda g, x: g.Reshape(x, [0, -1, 12]), "N x S x 12"),
        (lambda g, x: g.Reshape(x, [0, -1, 4]), "N x ? x 4"),
        (lambda g, x: g.Reshape(x, [-1, 24]), "?x24"),
        (lambda g, x: g.Reshape(x, g.Concat(size(g, x, 1), [-1], g.Shape(x, end=1), axis=0)), "S x 12 x N"),
        (
            lambda g, x: g.Reshape(x, g.Concat(g.Slice(g.Shape(x), [0], [2]), [-1], g.Div(size(g, x, 2), 6), axis=0)),
            "N x S x 6 x 2",
        ),
        (lambda g, x: g.ConstantOfShape(g.Mul(g.Shape(x), [1, 2, 2])), "N x ? x 24"),
        (lambda g, x: g.ConstantOfShape(g.Div(g.Add(g.Shape(x), [0, 0, 1]), [1, 1, 2])), "N x S x 6"),
        (lambda g, x: g.Range(0, g.Gather(g.Shape(x), 1), 1), "S"),
        (lambda g, x: g.Slice(x, [0, 0, 2], [END, END, -2]), "N x S x 8"),
        (lambda g, x: g.Slice(x, [0], size(g, x, 1), [1]), "N x S x 12"),
        (lambda g, x: g.Slice(x, [1], [END], [1]), "N x ? x 12"),
        (lambda g, x: g.Pad(x, [0, 1, 1, 0, 1, 1]), "N x ? x 14"),
        (lambda g, x: g.Tile(x, [1, 2, 2]), "N x ? x 24"),
        (lambda g, x: g.Concat(x, x, axis=-1), "N x S x 24"),
        (lambda g, x: g.MatMul(x, g.Transpose(x, perm=(0, 2, 1))), "N x S x S"),
        (lambda g, x: g.Einsum(x, x, equation="...ik,...jk"), "N x S x S"),
        (lambda g, x: g.Squeeze(x), "any shape"),
        (expand_as_exported, "N x 5 x S"),
        (through_int32, "N x S x 12"),
        (half_known, "N x ? x ? x 12"),
    ],
)
def test_named_sizes_flow_through_shape_arithmetic(build, expected):
    assert shape_of(build, x=typed("N", "S", 12)) == expected


@pytest.mark.parametrize(
    ("op", "lengths", "expected"),
    [("Reshape", [2], "?x?"), ("Squeeze", [1], "?x?"), ("Unsqueeze", [1], "?x?x?x?"), ("Slice", [1, 1], "?x1x3"),
     ("Slice", [1, 1, 1], "?x?x?"), ("Pad", [6], "?x?x?"), ("Expand", [4], "?x2x?x3")],
)  # fmt: skip
def test_unknown_operands_keep_the_rank(op, lengths, expected):
    y = emitted(op, typed(2, 1, 3), *(typed(length, dtype=np.int64) for length in lengths))
    assert format_shape(y.type.dims) == expected


def test_reshape_gives_an_unranked_input_a_shape():
    assert format_shape(emitted("Reshape", TensorType(), [0, -1, 4]).type.dims) == "?x?x4"


def test_scalars_and_empty_tensors():
    none, empty = np.zeros(0, np.int64), np.zeros((0, 4, 3))
    assert run("Reshape", empty, [0, -1]).shape == (0, 12)
    assert run("Reshape", empty, [-1, 6]).shape == (0, 6)
    assert run("Reshape", [5], none).shape == ()
    assert run("Flatten", 5, axis=0).shape == (1, 1)
    assert run("Concat", empty, empty, axis=1).shape == (0, 8, 3)
    assert run("Pad", empty, [1, 0, 0, 0, 0, 0]).shape == (1, 4, 3)
    assert run("DepthToSpace", empty[..., None], blocksize=2).shape == (0, 1, 6, 2)
    assert [y.shape for y in run("Split", empty, outputs=2)] == [(0, 4, 3)] * 2
    text = np.array("a", STRING)
    for op, *others in [
        ("Transpose",),
        ("Squeeze",),
        ("Tile", none),
        ("Pad", none),
        ("Expand", none),
        ("Slice", none, none),
    ]:
        assert run(op, text, *others).tolist() == "a"


def test_slices_clamp_as_the_specification_says():
    for size, start, end, step in itertools.product([0, 3], *[[-END - 1, -4, -1, 0, 2, 3, END]] * 2, [-2, -1, 1, END]):
        first, last = (index + size if index < 0 else index for index in (start, end))
        low, high = (0, size) if step > 0 else (-1, size - 1)
        expected = range(min(max(first, 0), high), min(max(last, low), high), step)
        assert run("Slice", np.arange(size), [start], [end], [0], [step]).tolist() == list(expected)


@pytest.mark.parametrize(
    ("pads", "mode", "expected"),
    [
        ([-1, 2], "constant", [2, 3, 4, 0, 0]),
        ([-5, 3], "constant", [0, 0]),
        ([3, -5], "constant", [0, 0]),
        ([1, -1], "constant", [0, 1, 2, 3]),
        ([-1, 2], "wrap", [2, 3, 4, 2, 3]),
        ([2, -1], "reflect", [3, 2, 1, 2, 3]),
        ([-1, -1], "edge", [2, 3]),
    ],
)
def test_negative_pads_crop(pads, mode, expected):
    assert run("Pad", [1, 2, 3, 4], pads, mode=mode).tolist() == expected


def test_text_is_padded_with_empty_strings():
    assert run("Pad", np.array(["a"], STRING), [1, 0]).tolist() == ["", "a"]


def test_gathering_text_and_nothing():
    words = np.array(["a", "b"], STRING)
    assert run("Gather", words, -1).tolist() == run("GatherND", words, [1]).tolist() == "b"
    assert run("Gather", np.ones((3, 2)), np.zeros((0, 4), int)).shape == (0, 4, 2)
    assert run("GatherND", np.ones((3, 2)), np.zeros((0, 1), int)).shape == (0, 2)
    assert run("ScatterND", [1, 2], np.zeros((0, 1), int), np.zeros(0, int)).tolist() == [1, 2]


def test_gather_elements_takes_indices_smaller_than_the_data():
    assert run("GatherElements", [[1, 2], [3, 4]], [[1, 0, -1]], axis=1).tolist() == [[2, 1, 2]]


@pytest.mark.parametrize("index", [3, -4])
def test_indices_out_of_range_are_errors(index):
    x, one = f32([1, 2, 3]), f32([1])
    for op, *others in [
        ("Gather", [index]),
        ("GatherElements", [index]),
        ("GatherND", [[index]]),
        ("ScatterElements", [index], one),
        ("ScatterND", [[index]], one),
    ]:
        with pytest.raises(RunError, match="out of bounds"):
            run(op, x, *others)
    with pytest.raises(RunError, match="runs out"):
        run("TensorScatter", x[None], one[None], [index], axis=1)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("Reshape", [typed(2, 3), [4, -1]], {}, "2x3 cannot take"),
        ("Reshape", [typed(2, 3), [-1, -1]], {}, "one -1"),
        ("Reshape", [typed(6), [6, 0]], {}, "no size to copy"),
        ("Squeeze", [typed(2, 3), [0]], {}, "size 1"),
        ("Transpose", [typed(2, 3)], {"perm": (0, 0)}, "not an order"),
        ("Expand", [typed(2, 3), [4]], {}, "broadcast"),
        ("Concat", [typed(2, 3), typed(3, 3)], {"axis": 1}, "apart from axis 1"),
        ("Concat", [typed(2, 3), typed(3)], {"axis": 0}, "2 and 1 dimensions"),
        ("Split", [typed(5), [2, 2]], {"outputs": 2}, "4 and 5"),
        ("Slice", [typed(5), [0], [2], [0], [0]], {}, "step"),
        ("Pad", [typed(5), [1]], {}, "need 2 pads"),
        ("Pad", [typed(5), [-3, -3]], {}, r"\[-1\]"),
        ("Tile", [typed(2, 3), [2]], {}, "each of 2 axes"),
        ("SpaceToDepth", [typed(1, 1, 3, 4)], {"blocksize": 2}, "3x4"),
        ("Gather", [typed(3), typed(2)], {}, "integers"),
        ("GatherElements", [typed(2, 3), typed(2, 4, dtype=int)], {}, "larger"),
        ("ScatterND", [typed(4, 3), typed(2, 1, dtype=int), typed(2, 1)], {}, "2x3 and 2x1"),
        ("Range", [0, 5, 0], {}, "delta"),
    ],
)
def test_rules_refuse(op, inputs, attributes, message):
    with pytest.raises(ShapeError, match=message):
        emitted(op, *inputs, **attributes)
