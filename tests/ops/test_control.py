import numpy as np
import pytest

import nnrun
from nnrun.graph import Cost, Dim, TensorType, type_of
from nnrun.graph.errors import ShapeError
from nnrun.ops import cost_of, infer, interpret
from tests.support import assert_close, graph_of, model_of, noise

FLOATS = TensorType(np.dtype(np.float32))
FLAG, COUNT = TensorType(np.dtype(bool), ()), TensorType(np.dtype(np.int64), ())
X = noise(2, 3)


def told(graph):
    return [str(value.type) for value in graph.outputs.values()]


def branching(then, otherwise):
    branches = {"then_branch": graph_of(then, x=FLOATS), "else_branch": graph_of(otherwise, x=FLOATS)}
    return lambda g, flag, x: g.If(flag, x, **branches)


def looping(step, outputs):
    """A Loop whose body is `step(g, i, go, x)`."""
    body = graph_of(step, i=COUNT, go=FLAG, x=FLOATS)
    return lambda g, count, x: g.Loop(count, None, x, body=body, outputs=outputs)


def same(g, x):
    return x


def doubled(g, x):
    return g.Concat(x, x, axis=0)


def misfit(g, x):
    return g.MatMul(x, noise(7, 7))


def test_if_knows_what_its_branches_share_or_all_of_the_one_taken():
    assert told(graph_of(branching(same, doubled), flag=FLAG, x=X)) == ["float32 ?x3"]
    assert told(graph_of(branching(same, doubled), flag=type_of(np.array(False)), x=X)) == ["float32 4x3"]
    assert told(graph_of(branching(same, lambda g, x: g.Size(x)), flag=FLAG, x=X)) == ["? any shape"]


def test_if_forgets_contents_that_differ():
    build = branching(lambda g, x: g.constant([1]), lambda g, x: g.constant([2]))
    assert graph_of(build, flag=FLAG, x=X).outputs["y"].type.contents is None


@pytest.mark.parametrize("good", [True, False])
def test_a_branch_that_does_not_fit_is_an_error_only_when_taken(good):
    build = branching(same, misfit) if good else branching(misfit, same)
    session = nnrun.Session(model_of(build, flag=FLAG, x=X))
    assert_close(session.run({"flag": good, "x": X})["y"], X)
    with pytest.raises(nnrun.Error, match="MatMul"):
        session.run({"flag": not good, "x": X})
    with pytest.raises(ShapeError):
        graph_of(build, flag=type_of(np.array(not good)), x=X)


def test_a_carried_size_that_changes_is_unknown():
    build = looping(lambda g, i, go, x: [go, doubled(g, x)], 1)
    assert told(graph_of(build, count=COUNT, x=X)) == ["float32 ?x3"]
    session = nnrun.Session(model_of(build, count=COUNT, x=X))
    for count in (3, 0, 1):
        assert_close(session.run({"count": count, "x": X})["y0"], np.tile(X, (2**count, 1)))


def test_a_change_that_takes_several_iterations_to_show():
    body = graph_of(lambda g, i, go, a, b, c: [go, doubled(g, a), a, b], i=COUNT, go=FLAG, a=FLOATS, b=FLOATS, c=FLOATS)
    graph = graph_of(lambda g, x: g.Loop(5, None, x, x, x, body=body, outputs=3), x=X)
    assert told(graph) == ["float32 ?x3"] * 3
    assert len({value.type.dims[0] for value in graph.outputs.values()}) == 3


def test_a_carried_rank_or_value_that_changes_is_unknown():
    assert told(graph_of(looping(lambda g, i, go, x: [go, g.Unsqueeze(x, [0])], 1), count=COUNT, x=X)) == [str(FLOATS)]
    graph = graph_of(looping(lambda g, i, go, x: [go, g.Neg(x)], 1), count=COUNT, x=type_of(X))
    assert graph.outputs["y0"].type.contents is None


def test_a_deep_nest_of_loops_is_typed_without_trying_every_combination():
    body = graph_of(lambda g, i, go, x: [go, doubled(g, x)], i=COUNT, go=FLAG, x=FLOATS)
    for _ in range(25):
        body = graph_of(lambda g, i, go, x, b=body: [go, g.Loop(1, None, X, body=b)], i=COUNT, go=FLAG, x=FLOATS)
    assert interpret(body, [np.array(0), np.array(True), X])[1].shape == (4, 3)


def test_rows_and_cost_are_counted_only_if_the_loop_cannot_stop_early():
    four = type_of(np.array(4))
    steady = graph_of(looping(lambda g, i, go, x: [g.Identity(go), g.Neg(x), x], 2), count=four, x=X)
    early = graph_of(looping(lambda g, i, go, x: [g.Less(i, 1), g.Neg(x), x], 2), count=four, x=X)
    assert (told(steady)[1], told(early)[1]) == ("float32 4x2x3", "float32 ?x2x3")
    costs = [cost_of(n, n.input_types, infer(n, n.input_types)) for n in (steady.nodes[0], early.nodes[0])]
    assert costs == [Cost(other=4 * X.size), None]
    assert_close(interpret(early, [np.array(4), X])[1], np.stack([X, -X]))


def test_each_row_of_a_loop_keeps_its_own_iterations_value():
    session = nnrun.Session(model_of(looping(lambda g, i, go, x: [go, y := g.Add(x, 1.0), y], 2), count=COUNT, x=X))
    assert_close(session.run({"count": 3, "x": X})["y1"], np.stack([X + 1, X + 2, X + 3]))


def test_a_loop_that_never_runs_gives_no_rows_of_the_right_type():
    model = model_of(looping(lambda g, i, go, x: [go, x, g.Shape(x)], 2), count=COUNT, x=X)
    rows = nnrun.Session(model).run({"count": 0, "x": X})["y1"]
    assert (rows.dtype, rows.shape) == (np.int64, (0, 2))


def test_a_body_that_does_not_fit_is_no_error_if_it_never_runs():
    model = model_of(looping(lambda g, i, go, x: [go, misfit(g, x)], 1), count=COUNT, x=X)
    assert_close(nnrun.Session(model).run({"count": 0, "x": X})["y0"], X)


def test_rows_of_different_shapes_are_an_error():
    model = model_of(looping(lambda g, i, go, x: [go, doubled(g, x), x], 2), count=COUNT, x=X)
    with pytest.raises(nnrun.Error, match="same shape"):
        nnrun.Session(model).run({"count": 2, "x": X})


@pytest.mark.parametrize("length", [0, 1, 4])
def test_scan_backwards_along_other_axes_with_a_capture(length):
    body = graph_of(lambda g, s, row, k: [t := g.Add(s, row), g.Mul(t, k)], s=FLOATS, row=FLOATS, k=FLOATS)
    layout = {"scan_input_axes": (1,), "scan_output_axes": (-1,)}
    layout |= {"scan_input_directions": (1,), "scan_output_directions": (1,)}
    model = model_of(
        lambda g, x: g.Scan(
            np.zeros(2, np.float32), x, 3.0, body=body, num_scan_inputs=1, captures=1, outputs=2, **layout
        ),
        x=TensorType(FLOATS.dtype, (2, Dim("steps"))),
    )
    assert list(map(str, model.outputs.values())) == ["float32 2", "float32 2 x steps"]
    x = noise(2, length)
    total, sums = nnrun.Session(model).run({"x": x}).values()
    assert_close(total, x.sum(1))
    assert_close(sums, 3 * x[:, ::-1].cumsum(1)[:, ::-1])


def test_scanned_inputs_must_have_one_length():
    body = graph_of(lambda g, a, b: g.Add(a, b), a=FLOATS, b=FLOATS)
    with pytest.raises(ShapeError, match="lengths"):
        graph_of(lambda g, a, b: g.Scan(a, b, body=body, num_scan_inputs=2), a=X, b=noise(4, 3))
