import io
import itertools
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import nnrun
from nnrun.api.pipeline.prefetch import WORKERS
from nnrun.graph import Dim, TensorType
from tests.media.support import echo, speckles
from tests.support import SAMPLES, assert_close, model_of, noise

X = noise(1, 2, 5)


def saved(save, *arrays, **named):
    file = io.BytesIO()
    save(file, *arrays, **named)
    return file.getvalue()


def outputs(model, inputs, **options):
    return [result.outputs["y"] for result in nnrun.infer(nnrun.Session(model), inputs, **options)]


@pytest.mark.parametrize(
    "file",
    [
        saved(np.save, X.astype(np.float64)),
        saved(np.save, np.asfortranarray(X)),
        saved(np.save, X.astype(">f4")),
        saved(np.savez, x=X),
        saved(np.savez, X),
        saved(np.savez_compressed, x=np.asfortranarray(X.astype(">f8"))),
    ],
    ids=["float64", "Fortran", "big-endian", "npz", "unnamed", "compressed"],
)
def test_arrays_as_people_save_them(file):
    assert_close(*outputs(echo(1, 2, 5), file), X, share=0)


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (saved(np.save, np.array([{}])), "pickled"),
        (saved(np.savez, x=np.array([{}])), "pickled"),
        (saved(np.save, X)[:-4], "cut off"),
        (saved(np.savez, x=X)[:-40], "cut off"),
        (saved(np.save, X[0]), "1x2x5, but has 2x5"),
    ],
    ids=range(5),
)
def test_a_bad_array_is_explained(file, message):
    with pytest.raises(nnrun.Error, match=f"input 0: .*{message}"):
        outputs(echo(1, 2, 5), [file])


def test_named_inputs_join_every_run():
    model = model_of(lambda g, a, b: g.Sub(a, b), a=X, b=X)
    assert_array_equal(outputs(model, [3 * X, X], named={"b": X}), [3 * X - X, 0 * X])
    assert_array_equal(outputs(model, None, named={"b": X, "a": 2 * X}), [X])
    with pytest.raises(nnrun.Error, match="NAME=FILE"):
        outputs(model, [X], on_error=print)


@pytest.mark.parametrize("leading", [3, Dim()])
def test_batches_keep_the_order_and_the_short_last_one(leading, monkeypatch):
    session, inputs, sizes = nnrun.Session(echo(leading, 2, 5)), [X + index for index in range(7)], []
    run = session.run
    monkeypatch.setattr(session, "run", lambda feed, names: sizes.append(len(feed["x"])) or run(feed, names))
    assert_array_equal([result.outputs["y"] for result in nnrun.infer(session, inputs, batch=3)], inputs)
    assert sizes == [3, 3, 3]


def test_pictures_fill_a_fixed_batch_but_a_short_array_is_refused():
    pictures = [speckles(5, 5, seed) for seed in range(3)]
    assert_array_equal(outputs(echo(2, 3, 5, 5), pictures), outputs(echo(1, 3, 5, 5), pictures))
    with pytest.raises(nnrun.Error, match="2x2x5, but has 1x2x5"):
        outputs(echo(2, 2, 5), [X])


def test_pictures_of_different_sizes_do_not_share_a_batch():
    shapes = [y.shape for y in outputs(echo(2, 3, Dim(), Dim()), [speckles(5, 6), speckles(7, 8), speckles(7, 8)])]
    assert shapes == [(1, 3, 6, 5), (1, 3, 8, 7), (1, 3, 8, 7)]


def test_only_the_bad_input_of_a_batch_fails():
    model = model_of(lambda g, x: g.Gather(noise(4), x), x=TensorType(np.dtype(np.int64), (Dim(),)))
    errors = []
    results = outputs(model, [np.array([1]), np.array([9]), b"junk", np.array([3])], batch=2, on_error=errors.append)
    assert_array_equal(np.concatenate(results), noise(4)[[1, 3]])
    assert [str(error).partition(":")[0] for error in errors] == ["input 1", "input 2"]


def test_a_result_does_not_wait_for_the_next_input():
    answered = threading.Event()

    def inputs():
        yield X
        yield X + answered.wait(timeout=30)

    results = nnrun.infer(nnrun.Session(echo(1, 2, 5)), inputs())
    next(results)
    answered.set()
    assert_array_equal(next(results).outputs["y"], X + 1)


def test_reading_stays_a_few_inputs_ahead_and_stops_with_the_consumer():
    drawn, others = itertools.count(), set(threading.enumerate())
    results = nnrun.infer(nnrun.Session(echo(1, 2, 5)), (X for _ in drawn))
    assert len(list(itertools.islice(results, 50))) == 50
    results.close()
    for thread in set(threading.enumerate()) - others:
        if thread.name.startswith(("nnrun-read", "nnrun-list")):
            thread.join(timeout=30)
            assert not thread.is_alive()
    assert next(drawn) <= 50 + 2 * WORKERS + 2


def test_seeded_inputs_repeat_and_suit_the_model(caplog):
    types = {
        "picture": TensorType(np.dtype(np.float16), (Dim("N"), 3, Dim(), Dim())),
        "tokens": TensorType(np.dtype(np.int64), (Dim(), Dim())),
        "flag": TensorType(np.dtype(bool), ()),
    }
    model = model_of(lambda g, **values: list(map(g.Identity, values.values())), **types)
    with caplog.at_level("INFO", "nnrun"):
        feed = nnrun.read_inputs(model)
    assert "picture (float16 1x3x224x224), tokens (int64 1x128), flag (bool scalar)" in caplog.text
    assert set(feed["tokens"].flat) == {0, 1}
    assert_array_equal(feed["picture"], nnrun.read_inputs(model)["picture"])
    assert not np.array_equal(feed["picture"], nnrun.read_inputs(model, seed=1)["picture"])


def test_one_feed_repeats_pictures_to_fill_a_batch():
    seven = str(SAMPLES / "seven.png")
    one = nnrun.read_inputs(echo(1, 3, 8, 8), seven)["x"]
    assert_array_equal(nnrun.read_inputs(echo(3, 3, 8, 8), [f"x={seven}"])["x"], one.repeat(3, axis=0))
    assert_array_equal(nnrun.read_inputs(echo(Dim(), 3, 8, 8), [seven, seven])["x"], one.repeat(2, axis=0))
    with pytest.raises(nnrun.Error, match="2 inputs do not make one batch"):
        nnrun.read_inputs(echo(1, 3, 8, 8), [seven, seven])
