import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nnrun
from tests.support import model_of, noise

W = noise(96, 96)
MODEL = model_of(lambda g, x: g.MatMul(g.Relu(g.MatMul(x, W)), W), x=noise(200, 96))


def result(session, seed=0):
    return session.run({"x": noise(200, 96, seed=seed)})["y"]


def helpers():
    return {thread for thread in threading.enumerate() if thread.name.startswith("nnrun ")}


@pytest.mark.parametrize("settings", [{"threads": 2}, {"threads": 16}, {"threads": 2, "spin": False}])
def test_results_do_not_depend_on_the_threads(settings):
    expected = result(nnrun.Session(MODEL, threads=1))
    with nnrun.Session(MODEL, **settings) as session:
        for _ in range(100):
            np.testing.assert_array_equal(result(session), expected)


def test_eight_callers_take_turns():
    session = nnrun.Session(MODEL, threads=2)
    expected = [result(session, seed) for seed in range(64)]
    with ThreadPoolExecutor(8) as callers:
        np.testing.assert_array_equal(list(callers.map(lambda seed: result(session, seed), range(64))), expected)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_session_works_in_a_child_forked_while_it_was_busy():
    session = nnrun.Session(MODEL, threads=2)
    expected = result(session)
    session._engine.turn.acquire()
    if (child := os.fork()) == 0:
        os._exit(0 if np.array_equal(result(session), expected) and helpers() else 1)
    session._engine.turn.release()
    assert os.waitpid(child, 0)[1] == 0


def test_threads_end_with_their_session():
    before = helpers()
    closed, forgotten = nnrun.Session(MODEL, threads=3), nnrun.Session(MODEL, threads=2)
    result(closed), result(forgotten)
    assert len(helpers() - before) == 3
    closed.close()
    del forgotten
    gc.collect()
    assert not helpers() - before


@pytest.mark.parametrize(("fault", "raised"), [(RuntimeError, nnrun.Error), (KeyboardInterrupt, KeyboardInterrupt)])
def test_a_session_recovers_from_threads_that_did_not_start(fault, raised, monkeypatch):
    before, start = helpers(), threading.Thread.start

    def only_the_first(thread):
        if helpers() - before:
            raise fault
        start(thread)

    with nnrun.Session(MODEL, threads=3) as session:
        with monkeypatch.context() as patch, pytest.raises(raised):
            patch.setattr(threading.Thread, "start", only_the_first)
            result(session)
        np.testing.assert_array_equal(result(session), result(nnrun.Session(MODEL, threads=1)))
        assert len(helpers() - before) == 2
    assert not helpers() - before


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="needs affinity")
def test_affinity_pins_helpers_and_leaves_the_caller_as_it_was():
    allowed, before = os.sched_getaffinity(0), helpers()
    with nnrun.Session(MODEL, affinity=[min(allowed), max(allowed)]) as session:
        result(session)
        (helper,) = helpers() - before
        assert os.sched_getaffinity(helper.native_id) == {max(allowed)}
    assert os.sched_getaffinity(0) == allowed


@pytest.mark.parametrize("settings", [{"threads": -1}, {"affinity": [100_000]}, {"device": "tpu"}, {"precision": "f8"}])
def test_impossible_settings_are_refused(settings):
    with pytest.raises(nnrun.Error, match=next(iter(settings))):
        nnrun.Session(MODEL, **settings)
