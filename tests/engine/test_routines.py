"""Every routine against the reference, for every tile shape, on memory that ends at guard pages."""

import inspect
import sys

import numpy as np
import pytest

import nnrun
from nnrun.engine.backends.cpu.lowering.conv import pixel_packing, separable
from tests.engine.cases import CASES, conv, deconv, op, then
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


def routines_run(session, inputs):
    """From a real run. A plan alone would name kernels even if they did not load."""
    return [time.step.routine for time in session.time_steps(inputs)]


def check(routine, build, shapes, threads, share=1e-5, placed=np.asarray, **settings):
    """Gives the routines that ran."""
    names = [name for name in inspect.signature(build).parameters if name not in ("g", "inputs", "others")]
    inputs = {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(zip([*names, "r", "s"], shapes))}
    model, inputs = model_of(build, **inputs), {name: placed(x) for name, x in inputs.items()}
    expected = nnrun.Session(model, reference=True).run(inputs)
    with nnrun.Session(model, threads=threads, **settings) as session:
        ran = routines_run(session, inputs)
        assert routine and any(name.startswith(routine) for name in ran) and "numpy" not in ran, ran
        for name, y in session.run(inputs).items():
            assert_close(y, expected[name], share)
    return ran


@EVERY_CASE
@pytest.mark.parametrize("threads", [1, 3])
def test_a_routine_equals_the_reference(tile, routine, build, shapes, threads):
    check(routine, build, shapes, threads)


@EVERY_CASE
@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("side", ["start", "end"])
def test_no_kernel_strays_from_its_buffers(tile, routine, build, shapes, side, monkeypatch):
    check(routine, build, shapes, threads=2, placed=guard_buffers(monkeypatch.setattr, [side]))


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("seed", range(40))
def test_runs_of_pixels_suit_any_window(seed, monkeypatch):
    monkeypatch.setattr(pixel_packing, "MIN_PIXELS", 0)
    guard_buffers(monkeypatch.setattr, ["start" if seed % 2 else "end"])
    random = np.random.default_rng(seed)
    rank, filters = random.integers(1, (4, 3)).tolist()
    strides = random.integers(1, 5, rank)
    kernel, sizes = (strides + random.integers(1, 4, rank)).tolist(), random.integers(4, 9, rank)
    window = {"strides": strides.tolist(), "pads": random.integers(0, 3, 2 * rank).tolist()}
    check("thin", conv(filters, 3, *kernel, **window), [(2, 3, *(3 * sizes))], threads=2)
    extra = random.integers(strides).tolist()
    check("transposed", deconv(3, filters, *kernel, output_padding=extra, **window), [(2, 3, *sizes)], threads=2)


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("seed", range(40))
def test_bands_suit_any_pooling(seed, monkeypatch):
    monkeypatch.setattr(separable, "_band", lambda *_: (seed % 3 + 1, True))
    guard_buffers(monkeypatch.setattr, ["start" if seed % 2 else "end"])
    random = np.random.default_rng(seed)

    def window():
        strides, dilations = random.integers(1, 3, (2, 2)).tolist()
        return {"strides": strides, "dilations": dilations, "pads": random.integers(0, 2, 4).tolist()}

    build = conv(19, 19, 3, 2, group=19, **window())
    build = then(conv(19, 19, 1, 1), build) if seed % 5 < 2 else build
    pool = op("MaxPool", kernel_shape=random.integers(2, 4, 2).tolist(), ceil_mode=seed // 20, **window())
    check("pooled", then(build, lambda g, y: pool(g, x=y)), [(2, 19, *random.integers(15, 24, 2))], threads=2)
