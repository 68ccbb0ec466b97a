"""Every routine against the reference, for every tile shape, on memory that ends at guard pages."""

import inspect
import sys

import pytest

import nnrun
from tests.engine.cases import CASES
from tests.guards import guard_buffers
from tests.support import assert_close, model_of, noise

EVERY_CASE = pytest.mark.parametrize(
    ("routine", "build", "shapes"),
    [
        pytest.param(routine, *case, id=f"{routine}, {name}")
        for routine in CASES
        for name, case in CASES[routine].items()
    ],
)


def check(routine, build, shapes, threads, share=1e-5, **settings):
    names = [name for name in inspect.signature(build).parameters if name not in ("g", "inputs", "others")]
    inputs = {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(zip([*names, "r", "s"], shapes))}
    model = model_of(build, **inputs)
    expected = nnrun.Session(model, reference=True).run(inputs)["y"]
    with nnrun.Session(model, threads=threads, **settings) as session:
        assert any(step.routine.startswith(routine) for step in session.plan().steps)
        assert_close(session.run(inputs)["y"], expected, share)


@EVERY_CASE
@pytest.mark.parametrize("threads", [1, 3])
def test_a_routine_equals_the_reference(tile, routine, build, shapes, threads):
    check(routine, build, shapes, threads)


@EVERY_CASE
@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("side", ["start", "end"])
def test_no_kernel_strays_from_its_buffers(tile, routine, build, shapes, side, monkeypatch):
    guard_buffers(monkeypatch.setattr, [side])
    check(routine, build, shapes, threads=2)
