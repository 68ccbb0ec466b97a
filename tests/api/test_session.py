from concurrent.futures import Future

import numpy as np
import pytest

import nnrun
from nnrun.api.session.session import MAX_PROGRAMS
from nnrun.graph.errors import InputError
from tests.support import model_of, noise

X = noise(2, 3)
DOUBLE = model_of(lambda g, x: g.Add(x, x), x=X)
BOTH = model_of(lambda g, x: {"minus": g.Neg(x), "size": g.Abs(x)}, x=X)


class Foreign:
    """Another library's tensor, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def test_submitted_runs_wait_for_their_inputs_and_feed_each_other():
    with nnrun.Session(DOUBLE) as double, nnrun.Session(BOTH) as both:
        x = Future()
        last = double.submit(both.submit({"x": double.submit({"x": x})}, outputs=["minus"]))
        assert not last.done()
        x.set_result(X)
        assert np.array_equal(last.result(60)["y"], -4 * X)


def test_a_failure_reaches_the_futures_that_wait_for_it():
    with nnrun.Session(DOUBLE) as double, nnrun.Session(BOTH) as both:
        with pytest.raises(InputError, match="must have the shape"):
            double.submit(double.submit({"x": X.T})).result(60)
        with pytest.raises(InputError, match="gives minus, size"):
            double.submit(both.submit({"x": X})).result(60)


def test_closing_finishes_what_was_submitted_and_refuses_more():
    with nnrun.Session(DOUBLE) as session:
        futures = [session.submit({"x": X * n}) for n in range(20)]
    assert all(np.array_equal(future.result(0)["y"], X * n * 2) for n, future in enumerate(futures))
    session.close()
    for call in (session.run, session.submit):
        with pytest.raises(InputError, match="closed"):
            call({"x": X})


def test_a_callback_may_close_the_session():
    session, x, closed = nnrun.Session(DOUBLE), Future(), Future()
    session.submit({"x": x}).add_done_callback(lambda _: closed.set_result(session.close()))
    x.set_result(X)
    closed.result(60)
    with pytest.raises(InputError, match="closed"):
        session.run({"x": X})


@pytest.mark.parametrize("wrap", [np.asarray, Foreign])
@pytest.mark.parametrize("buffer", [np.zeros_like(X), np.zeros_like(X, order="F"), np.zeros((2, 6), X.dtype)[:, ::2]])
def test_results_go_into_the_callers_buffers(wrap, buffer):
    buffer[...] = 0
    results = nnrun.Session(BOTH).run({"x": wrap(X)}, into={"size": wrap(buffer)})
    assert np.array_equal(buffer, abs(X)) and np.shares_memory(results["size"], buffer)
    assert np.array_equal(results["minus"], -X)


def test_a_buffer_may_be_the_input_itself():
    x = X.copy()
    results = nnrun.Session(model_of(lambda g, x: [g.Neg(x), g.Exp(x), x], x=X)).run({"x": x}, into={"y0": x})
    assert np.array_equal(x, -X) and np.allclose(results["y1"], np.exp(X)) and np.array_equal(results["y2"], X)


@pytest.mark.parametrize(
    "into",
    [
        {"y": X.astype(np.float64)},
        {"y": noise(1, 2, 3)},
        {"y": np.broadcast_to(X, X.shape)},
        {"y": []},
        {"z": X.copy()},
    ],
)
def test_a_buffer_that_does_not_suit_is_refused(into):
    with pytest.raises(InputError, match="buffer"):
        nnrun.Session(DOUBLE).run({"x": X}, into=into)


def test_programs_for_chosen_outputs_do_not_pile_up():
    session = nnrun.Session(model_of(lambda g, x: [g.Mul(x, float(n)) for n in range(9)], x=X), reference=True)
    for n in range(9):
        assert np.array_equal(session.run({"x": X}, f"y{n}")[f"y{n}"], X * n)
    assert len(session._programs) == MAX_PROGRAMS


def test_settings_make_a_like_session():
    session = nnrun.Session(DOUBLE, threads=1, fusion=False)
    assert nnrun.Session(BOTH, **session.settings).settings.items() >= {"threads": 1, "fusion": False}.items()


@pytest.mark.parametrize(
    ("mistake", "fix"),
    [
        (lambda: nnrun.Model("m.onnx"), "nnrun.load"),
        (lambda: DOUBLE.with_stage("post", "m.onnx"), "nnrun.load"),
        (lambda: DOUBLE.with_metadata(labels="labels.txt"), "read_labels"),
        (lambda: DOUBLE.with_metadata(recipe={"fit": "crop"}), "nnrun.Recipe"),
        (lambda: nnrun.Session(DOUBLE, affinity=3), "list of cores"),
        (lambda: nnrun.Session(DOUBLE).run({"x": X}, [0]), "by name"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused_with_the_fix(mistake, fix):
    with pytest.raises(InputError, match=fix):
        mistake()


def test_a_lone_name_and_a_string_of_xml_are_understood():
    assert list(BOTH.cut(outputs="minus").outputs) == ["minus"]
    assert list(nnrun.load(BOTH.export("ir")["model.xml"].decode()).outputs) == ["minus", "size"]
