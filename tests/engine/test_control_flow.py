"""If, Loop and Scan inside plans."""

import numpy as np
import pytest

import nnrun
from nnrun.engine.runtime import program
from nnrun.graph import Dim, TensorType
from tests.engine.cases import conv
from tests.engine.test_routines import routines_run
from tests.guards import guard_buffers
from tests.support import assert_close, graph_of, model_of, noise

X, COUNT, TRUE = noise(3, 5), np.array(0), np.array(True)
F32, W = np.dtype("float32"), noise(5, 5) / 2


def check(build, *feeds):
    """Each feed in turn, twice, on one Session. Gives the routines of the last run."""
    model = model_of(build, **feeds[0])
    with nnrun.Session(model, threads=2) as session:
        for feed in feeds * 2:
            expected = nnrun.Session(model, reference=True).run(feed)
            for name, y in session.run(feed).items():
                assert_close(y, expected[name])
        return routines_run(session, feeds[-1])


def either(g, condition, x, then, otherwise, **options):
    bodies = {"then_branch": graph_of(then, x=x.type), "else_branch": graph_of(otherwise, x=x.type)}
    return g.If(condition, x, **bodies, **options)


def product(g, x):
    return g.Tanh(g.MatMul(x, W))


def negated(g, x):
    return g.Neg(x)


def is_positive(g, x):
    return g.Greater(g.ReduceSum(x, keepdims=0), 0.0)


def test_an_if_on_a_shape_gives_way_to_its_branch():
    def build(g, x):
        return either(g, g.Equal(g.Gather(g.Shape(x), 0), 3), x, product, negated)

    session = nnrun.Session(model_of(build, x=TensorType(F32, (Dim("n"), 5))))
    assert [name.split()[0] for name in routines_run(session, {"x": X})] == ["gemm", "view"]
    assert routines_run(session, {"x": X[:2]}) == ["pointwise", "view"]
    assert_close(session.run({"x": X[:2]})["y"], -X[:2])


def test_a_scalar_input_picks_the_plan():
    def build(g, x, rate):
        return either(g, g.Equal(rate, 16000), x, product, lambda g, x: g.Concat(x, x, axis=0))

    ran = check(build, *({"x": X, "rate": np.array(rate)} for rate in (16000, 8000, 16000)))
    assert [name.split()[0] for name in ran] == ["gemm", "view"]


def test_a_counter_behind_a_condition_does_not_get_a_plan_for_each_value(monkeypatch):
    made, make_plan = [], program.make_plan
    monkeypatch.setattr(program, "make_plan", lambda *arguments: made.append(1) or make_plan(*arguments))
    session = nnrun.Session(
        model_of(lambda g, x, n: either(g, g.Less(n, 20), x, negated, lambda g, x: x), x=X, n=COUNT)
    )
    for n in range(40):
        assert_close(session.run({"x": X, "n": np.array(n)})["y"], -X if n < 20 else X)
    assert len(made) == program.MAX_SWITCHES + 1


def test_an_if_on_data_is_a_branch_between_native_plans(monkeypatch):
    def build(g, x):
        image = conv(4, 1, 1, 1)(g, g.Reshape(x, [1, 1, 3, 5]))  # channels-last, so that it has to be made plain
        both = either(g, is_positive(g, x), image, lambda g, x: [g.Relu(x), x], lambda g, x: [g.Abs(x)] * 2, outputs=2)
        return [g.Add(*both), both[0]]

    guard_buffers(monkeypatch.setattr, ["start", "end"])
    ran = check(build, {"x": X}, {"x": -X})
    assert "branch" in ran and "numpy" not in ran


def test_branches_of_different_shapes_run_as_programs():
    ran = check(
        lambda g, x: g.Relu(either(g, is_positive(g, x), x, product, lambda g, x: g.Transpose(x))), {"x": X}, {"x": -X}
    )
    assert ran[-2:] == ["numpy", "pointwise"]


def test_a_branch_that_cannot_run_is_no_fault_until_it_is_taken():
    def build(g, x):
        misfit = graph_of(lambda g, x: g.MatMul(x, noise(7, 2)), x=TensorType(F32))
        return g.If(is_positive(g, x), x, then_branch=graph_of(negated, x=x.type), else_branch=misfit)

    session = nnrun.Session(model_of(build, x=X))
    assert_close(session.run({"x": abs(X)})["y"], -abs(X))
    with pytest.raises(nnrun.Error, match="MatMul"):
        session.run({"x": -abs(X)})


def loop(g, count, condition, step, *values, captures=0, outputs=1):
    types = {f"v{index}": value.type for index, value in enumerate(values)}
    body = graph_of(lambda g, i, on, **values: step(g, i, on, *values.values()), i=COUNT, on=TRUE, **types)
    return g.Loop(count, condition, *values, body=body, captures=captures, outputs=outputs)


@pytest.mark.parametrize("count", [0, 1, 2, 5])
def test_a_loop_swaps_its_carried_values_for_as_long_as_an_input_says(count, monkeypatch):
    def step(g, i, on, a, b, captured):
        return [on, g.Add(product(g, b), g.Mul(captured, g.Cast(i, to=F32))), a]

    def build(g, x, n):
        return loop(g, n, None, step, x, g.Neg(x), g.Relu(x), captures=1, outputs=2)

    guard_buffers(monkeypatch.setattr, ["start", "end"])
    ran = check(build, {"x": X, "n": np.array(count)})
    assert "loop" in ran and "numpy" not in ran


def test_a_loop_ends_when_its_body_says_or_never_starts():
    def build(g, x):
        def step(g, i, on, y):
            return [g.Less(g.ReduceMax(y, keepdims=0), 50.0), g.Mul(y, 2.0)]

        return loop(g, None, is_positive(g, x), step, x)

    assert "loop" in check(build, {"x": abs(X)}, {"x": -abs(X)}, {"x": 9 * abs(X)})


def test_loops_nest_and_collect_rows_through_python_s_steps():
    def inner(g, i, on, y):
        return [on, g.Sin(product(g, y))]

    def outer(g, i, on, y):
        (y,) = loop(g, i, None, inner, y)
        return [on, either(g, is_positive(g, y), y, product, negated), g.Gather(y, i, axis=1)]

    assert check(lambda g, x: loop(g, 4, None, outer, x, outputs=2), {"x": X}) == ["loop"]


def test_an_error_in_a_loop_names_both_layers():
    def build(g, x):
        return loop(g, 9, None, lambda g, i, on, y: [on, g.Add(y, g.Gather(y, i))], x)

    with pytest.raises(nnrun.Error, match=r"\(Loop\).*\(Gather\): index 3 is out of bounds"):
        nnrun.Session(model_of(build, x=X)).run({"x": X})


@pytest.mark.parametrize("axis", [0, 1, -1])
@pytest.mark.parametrize("backward", [0, 1])
def test_a_scan_goes_along_any_axis_either_way(axis, backward, monkeypatch):
    def build(g, x):
        row = TensorType(F32, tuple(np.delete(x.tensor.shape, axis).tolist()))
        body = graph_of(lambda g, total, x: [g.Add(g.Mul(total, 0.5), x), total, x], total=row, x=row)
        layout = {"scan_input_axes": (axis,), "scan_input_directions": (backward,)}
        layout |= {"scan_output_axes": (-1, 0), "scan_output_directions": (0, 1 - backward)}
        return g.Scan(np.ones(row.shape, F32), x, body=body, num_scan_inputs=1, outputs=3, **layout)

    guard_buffers(monkeypatch.setattr, ["start", "end"])
    assert check(build, {"x": noise(4, 3, 19)}) == ["scan"]


def test_a_bound_call_branches_and_loops_afresh_each_time(monkeypatch):
    def build(g, x, n):
        y = either(g, is_positive(g, x), x, product, negated)
        return loop(g, n, None, lambda g, i, on, y: [on, product(g, y)], y)

    model = model_of(build, x=X, n=COUNT)
    session = nnrun.Session(model)
    feeds = [{"x": x, "n": np.array(n)} for x, n in ((X, 2), (-X, 3), (X, 0), (-X, 1))]
    expected = [nnrun.Session(model, reference=True).run(feed)["y0"] for feed in feeds]
    session.run(feeds[0])
    monkeypatch.delattr(program.Program, "run")
    for feed, y in zip(feeds, expected):
        assert_close(session.run(feed)["y0"], y)
