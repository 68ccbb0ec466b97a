"""Memory comes back when it is let go of, and not at some later collection of cycles."""

import gc
import tracemalloc

import pytest

import nnrun
from tests.api.cache.test_compiled import settled
from tests.support import model_of, noise

X = noise(1, 256, 9, 9)
WEIGHT_BYTES = 4 * 256 * 256 * 9


def network(g, x):
    statistics = noise(256), noise(256, seed=1), noise(256, seed=2), abs(noise(256, seed=3))
    return g.Relu(g.BatchNormalization(g.Conv(x, noise(256, 256, 3, 3), pads=(1, 1, 1, 1)), *statistics))


@pytest.fixture
def allocated():
    """Gives the bytes in use. Cycles are not collected."""
    gc.collect()
    gc.disable()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    gc.enable()


def run_once(model):
    with nnrun.Session(model, threads=2) as session:
        session.run({"x": X})
    return session


@pytest.fixture(params=["onnx", "xml", "nnr", "json"])
def path(request, tmp_path):
    model_of(network, x=X).save(path := tmp_path / f"model.{request.param}")
    run_once(nnrun.load(settled(path)))  # for the imports and the kernels
    return path


@pytest.mark.parametrize("options", [{"lazy": False}, {}], ids=["copied", "mapped"])
def test_rounds_of_load_run_and_close_leave_nothing(path, options, allocated):
    for _ in range(3):
        run_once(nnrun.load(path, **options))
    assert allocated() < WEIGHT_BYTES / 4


@pytest.mark.parametrize("cache_limit", ["0", "100"])
def test_closing_frees_what_running_took_though_session_and_model_are_kept(path, cache_limit, monkeypatch, allocated):
    monkeypatch.setenv("NNRUN_CACHE_LIMIT", cache_limit)
    model = nnrun.load(path)
    before, other = allocated(), nnrun.Session(model)
    session = run_once(model)
    assert allocated() - before > WEIGHT_BYTES  # for the other one
    other.close()
    assert allocated() - before < WEIGHT_BYTES / 2
    assert run_once(session.model)
    nnrun.clear_cache(kernels=False)
