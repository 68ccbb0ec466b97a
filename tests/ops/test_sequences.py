import numpy as np
import pytest

import nnrun
from nnrun.graph import Dim, OptionalType, TensorType
from tests.support import assert_close, graph_of, model_of, noise

X, Y = noise(2, 3), noise(4, 3)
FLOATS = TensorType(np.dtype(np.float32))


def outcome(build, **inputs):
    """The inferred type as text, and the result."""
    model = model_of(build, **inputs)
    return str(model.outputs["y"]), nnrun.Session(model).run(inputs)["y"]


def test_changing_a_sequence_leaves_the_original_alone():
    def build(g, x, y):
        first = g.SequenceConstruct(x, x)
        return [g.SequenceInsert(first, y, -1), g.SequenceErase(first), first]

    results = nnrun.Session(model_of(build, x=X, y=Y)).run({"x": X, "y": Y})
    assert [list(map(len, sequence)) for sequence in results.values()] == [[2, 4, 2], [2], [2, 2]]


def test_an_item_has_the_sizes_that_all_share():
    type, y = outcome(lambda g, x, y: g.SequenceAt(g.SequenceConstruct(x, y), -1), x=X, y=Y)
    assert type == "float32 ?x3"
    assert_close(y, Y)


def test_two_items_are_not_taken_for_equally_large():
    graph = graph_of(
        lambda g, x, y: [g.SequenceAt(both := g.SequenceConstruct(x, y), 0), g.SequenceAt(both, 1)],
        x=TensorType(X.dtype, (Dim(),)),
        y=TensorType(X.dtype, (Dim(),)),
    )
    assert graph.outputs["y0"].type.dims != graph.outputs["y1"].type.dims


@pytest.mark.parametrize(
    ("split", "keepdims", "item", "shapes"),
    [
        (None, 0, "3", [(3,)] * 4),
        (1, 0, "3", [(3,)] * 4),
        ([2, 2], 0, "2x3", [(2, 3)] * 2),
        (2, 1, "2x3", [(2, 3)] * 2),
        (3, 1, "?x3", [(3, 3), (1, 3)]),
        ([1, 0, 3], 1, "?x3", [(1, 3), (0, 3), (3, 3)]),
    ],
)
def test_splitting(split, keepdims, item, shapes):
    type, parts = outcome(lambda g, x: g.SplitToSequence(x, split, keepdims=keepdims), x=Y)
    assert (type, [part.shape for part in parts]) == (f"sequence of float32 {item}", shapes)


@pytest.mark.parametrize(("new_axis", "type", "join"), [(0, "2x?", np.concatenate), (1, "2x3x?", np.stack)])
def test_joining(new_axis, type, join):
    told, y = outcome(
        lambda g, x: g.ConcatFromSequence(g.SequenceConstruct(x, g.Neg(x)), axis=-1, new_axis=new_axis), x=X
    )
    assert told == f"float32 {type}"
    assert_close(y, join([X, -X], -1))


def test_a_captured_sequence_is_not_mapped_over():
    body = graph_of(lambda g, item, whole: g.Add(item, g.SequenceAt(whole, 0)), item=FLOATS, whole=TensorType())
    _, y = outcome(lambda g, x: g.SequenceMap(rows := g.SplitToSequence(x), rows, body=body, captures=1), x=Y)
    assert_close(np.concatenate(y), Y + Y[0])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda g, x: g.SequenceAt(g.SplitToSequence(x), 2), "position 2 is out of range for a sequence of 2"),
        (lambda g, x: g.SequenceInsert(g.SplitToSequence(x), x, -3), "position -3"),
        (lambda g, x: g.SequenceErase(g.SequenceEmpty()), "sequence of 0"),
        (lambda g, x: g.SplitToSequence(x, [1, 2]), "do not make up 2"),
        (lambda g, x: g.OptionalGetElement(g.Optional(type=FLOATS)), "is empty"),
        (lambda g, x: g.SequenceAt(x, 0), "must be a sequence"),
    ],
)
def test_faults_are_named(build, message):
    with pytest.raises(nnrun.Error, match=message):
        outcome(build, x=X)


def test_an_optional_input_is_tested_at_each_run():
    session = nnrun.Session(model_of(lambda g, x: g.OptionalHasElement(x), x=OptionalType(FLOATS)))
    assert [session.run(feed)["y"].item() for feed in ({"x": X}, {"x": None}, {})] == [True, False, False]
