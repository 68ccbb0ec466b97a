import inspect
from dataclasses import replace

import pytest

import nnrun
from nnrun.engine.cpu import target
from tests.engine.cases import CASES
from tests.support import assert_close, model_of, noise

EVERY_CASE = [
    pytest.param(routine, *case, id=f"{routine}, {name}") for routine in CASES for name, case in CASES[routine].items()
]


@pytest.fixture(params=["avx512", "avx2", "neon"])
def tile(request, monkeypatch):
    """Compile for this CPU, but with another's tile."""
    forced = replace(target.host(), tile=target.TILES[request.param])
    monkeypatch.setattr(target, "host", lambda: forced)


def model_and_inputs(build, shapes):
    names = [name for name in inspect.signature(build).parameters if name not in ("g", "inputs", "others")]
    names += ["r", "s"]
    inputs = {name: noise(*shape, seed=index) for index, (name, shape) in enumerate(zip(names, shapes))}
    return model_of(build, **inputs), inputs


@pytest.mark.parametrize(("routine", "build", "shapes"), EVERY_CASE)
def test_a_routine_equals_the_reference(tile, routine, build, shapes):
    model, inputs = model_and_inputs(build, shapes)
    expected = nnrun.Session(model, reference=True).run(inputs)["y"]
    for threads in 1, 3:
        with nnrun.Session(model, threads=threads) as session:
            assert any(step.routine.startswith(routine) for step in session.plan().steps)
            assert_close(session.run(inputs)["y"], expected)
