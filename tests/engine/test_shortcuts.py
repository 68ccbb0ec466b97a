"""What only saves time or memory would go missing in silence, with every result still right. So it is checked here."""

import tracemalloc

import numpy as np
import pytest

import nnrun
from nnrun.engine.backends.cpu import layout
from nnrun.engine.backends.cpu.lowering import narrow
from nnrun.engine.plan.steps import Launch
from tests.engine.cases import CASES, conv, integers, requantized, then
from tests.support import model_of, noise

IMAGE, F32 = noise(1, 6, 4, 5), np.dtype("float32")


def plan_run(build, *arrays):
    inputs = dict(zip("xr", arrays))
    session = nnrun.Session(model_of(build, **inputs), threads=1)
    session.run(inputs)
    (plan,) = session._programs[None].plans
    assert all(isinstance(step, Launch) for step in plan.steps)
    return plan


def kernels(build, *arrays):
    return [step.kernel for step in plan_run(build, *arrays).steps]


def flax_gelu(g, x):
    inner = g.Add(x, g.Mul(x, g.Mul(x, g.Mul(0.044715, x))))
    return g.Mul(x, g.Mul(0.5, g.Add(1.0, g.Tanh(g.Mul(0.79788456, inner)))))


@pytest.mark.parametrize(
    ("routine", "name"),
    [
        *(("direct", name) for name in ("bounded prelu", "prelu", "residual", "scaled activation", "swish")),
        *(("gemm", name) for name in ("gelu", "one row", "two rows")),
        *(("transposed", name) for name in ("1-d", "scaled")),
        *(("winograd", name) for name in ("banded", "leaky")),
    ],
)
def test_what_follows_a_product_is_its_epilogue(routine, name):
    build, shapes = CASES[routine][name]
    assert len(plan_run(build, *(noise(*shape) for shape in shapes)).groups) == 1


@pytest.mark.parametrize("finish", [requantized, flax_gelu])
def test_so_are_a_rounding_and_a_spelled_out_gelu(finish):
    assert len(plan_run(then(conv(20, 6, 1, 1), finish), IMAGE).groups) == 1


def test_a_result_is_written_where_and_how_the_caller_wants_it():
    def build(g, x):
        return g.Transpose(g.Softmax(x), perm=(1, 0, 2))

    assert kernels(build, noise(3, 4, 5)) == ["rows.softmax"]


def test_one_row_takes_no_tile():
    assert kernels(lambda g, x: g.MatMul(x, noise(9, 40)), noise(1, 9)) == ["gemv.float32"]


def test_whole_factors_enlarge_in_one_pass():
    assert kernels(lambda g, x: g.Resize(x, None, np.float32([1, 1, 2, 3])), IMAGE) == ["pointwise.pointwise"]


def test_bytes_enter_a_product_as_they_are(monkeypatch):
    monkeypatch.setattr(narrow, "has_isa", lambda _, kind: kind == "int8")

    def build(g, x):
        return g.Mul(g.Cast(g.MatMulInteger(x, integers(8, 40)), to=F32), noise(40))

    assert kernels(build, integers(9, 8, dtype=np.uint8)) == ["gemm.int8"]


def test_python_drops_each_value_after_its_last_use():
    def build(g, x):
        for _ in range(20):
            x = g.Sin(x)
        return x

    x = noise(100_000)
    session = nnrun.Session(model_of(build, x=x))
    session.compile()
    tracemalloc.start()
    session.run({"x": x})
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 5 * x.nbytes


def test_helpers_take_part():
    x = noise(300, 300)
    session = nnrun.Session(model_of(lambda g, x: g.MatMul(x, x), x=x), threads=2)

    def has_helped():
        session.run({"x": x})
        return session._engine.idle[0].stream._queue._words[(layout.THREADS + layout.LINE + layout.FINISHED) // 8]

    assert any(has_helped() for _ in range(20_000))
