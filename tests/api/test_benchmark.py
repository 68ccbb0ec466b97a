import itertools
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import nnrun
from nnrun.api.analysis import benchmark
from tests.support import SAMPLES, model_of, noise


@pytest.fixture
def clocked(monkeypatch):
    """A loader on a clock that only the work moves: loading takes 7 s, compiling 5 s, and the nth run n ms."""
    clock, runs = SimpleNamespace(now=0.0), itertools.count(1)
    clock.perf_counter = lambda: clock.now

    def spend(seconds):
        clock.now += seconds

    monkeypatch.setattr(benchmark, "time", clock)
    monkeypatch.setattr(nnrun.Session, "compile", lambda *_: spend(5))
    monkeypatch.setattr(nnrun.Session, "run", lambda *_: spend(next(runs) / 1000))
    return lambda: spend(7) or model_of(lambda g, x: g.Relu(x), x=noise(3))


def test_each_phase_is_timed_apart(clocked):
    result = nnrun.bench(clocked, iterations=101, warmup=9)  # the steady runs take 11 to 111 ms
    assert (result.load_ms, result.compile_ms, result.first_run_ms) == pytest.approx((7000, 5000, 1))
    assert (result.iterations, result.median_ms, result.p90_ms, result.p99_ms) == pytest.approx((101, 61, 101, 110))
    assert result.runs_per_second == pytest.approx(1000 / 61)


@pytest.mark.parametrize(
    ("limits", "runs"),
    [({"duration": 0.0195}, 5), ({"duration": 0.0195, "iterations": 3}, 3), ({"duration": 1e-9}, 1), ({}, 76)],
)
def test_the_first_limit_ends_the_runs(clocked, limits, runs):
    assert nnrun.bench(clocked, warmup=0, **limits).iterations == runs  # of 2 ms, 3 ms and so on


@pytest.mark.parametrize("limits", [{"iterations": 0}, {"duration": 0}, {"duration": np.nan}])
def test_empty_limits_are_refused(limits):
    with pytest.raises(nnrun.Error, match="above zero"):
        nnrun.bench(SAMPLES / "digits.xml", **limits)


def test_a_real_model_on_a_picture():
    result = nnrun.bench(SAMPLES / "digits.xml", [SAMPLES / "seven.png"], iterations=5, threads=1)
    assert 0 < result.median_ms <= result.p90_ms <= result.p99_ms and result.settings["threads"] == 1
    assert sys.platform == "win32" or 10**7 < result.peak_memory_bytes < 10**11
