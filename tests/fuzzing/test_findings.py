"""Each kind of fault that fuzzing has found, in its smallest form."""

import numpy as np
import pytest

import nnrun
from nnrun.graph import MAIN, Dim, Network, TensorType
from nnrun.graph.errors import ShapeError
from nnrun.ops import Emitter
from tests.support import graph_of, model_of, noise

X = noise(1, 2, 3, 4)
WORDS = X.astype(str).astype(object)
PRIORS = np.array([2, 2]), np.array([9, 9])


def unchecked(build, x):
    """As importers build it: a node that does not fit is an error only once it runs."""
    g = Emitter()
    return nnrun.Model(Network({MAIN: g.finish({"y": build(g, g.input("x", TensorType(x.dtype, x.shape)))})}))


def pool(**window):
    return lambda g, x: g.AveragePool(x, **{"kernel_shape": (1, 1)} | window)


SENSELESS = {
    "strings in a product": (lambda g, x: g.Conv(x, noise(3, 2, 2, 2)), WORDS, "numbers, not strings"),
    "strings in a sum": (lambda g, x: g.Add(x, x), WORDS, "numbers, not strings"),
    "floats as axes": (lambda g, x: g.ReduceMean(x, np.float32([3])), X, "must be integers"),
    "floats as sizes": (lambda g, x: g.Reshape(x, np.float32([1, 2, 3, 4])), X, "must be integers"),
    "an output too many": (lambda g, x: g.Relu(x, outputs=2)[1], X, "has 2 outputs"),
    "a node that a rewrite would drop": (lambda g, x: g.Concat(x, axis=7), X, "out of range"),
    "more axes than can go": (lambda g, x: g.Squeeze(x, g.Cast(g.Reshape(x, [-1]), to=np.dtype(int))), X, "more axes"),
    "a size past 64 bits": (lambda g, x: g.Tile(x, [1, 1, 1, 2**62]), X, "would have the shape"),
    "a second copy": (lambda g, x: g.Identity(x, outputs=2)[1], X, "has 2 outputs"),
    "a complex exponent": (lambda g, x: g.Pow(x, np.complex64(2)), X, "real number"),
    "a complex axis": (lambda g, x: g.DFT(x, None, np.complex64(1)), X, "last axis"),
    "a stride that overflows": (pool(strides=(1, 2**62)), X, "impossibly large"),
    "a dilation that overflows": (pool(dilations=(2**62, 1)), X, "impossibly large"),
    "a window without end": (pool(kernel_shape=(2**40, 1), auto_pad="SAME_LOWER"), X, "impossibly large"),
}


@pytest.mark.parametrize("kind", SENSELESS)
def test_a_senseless_node_dumps_and_is_refused_when_it_runs(kind):
    build, x, message = SENSELESS[kind]
    model = unchecked(build, x)
    assert nnrun.summarize(model).plan is None and nnrun.draw(model)
    for reference in False, True:
        with pytest.raises(ShapeError, match=message):
            nnrun.Session(model.optimized(), reference=reference).run({"x": x})
    with pytest.raises(ShapeError, match=message):
        model.export("ir")


GREEDY = {
    "a filter": lambda g, x: g.Resize(x, None, np.float32([1, 1, 1, 0.4]), mode="linear", antialias=1),
    "samples": lambda g, x: g.RoiAlign(x, np.float32([[0, 0, 2, 2]]), [0], sampling_ratio=2**20),
    "cells that are cropped": lambda g, x: g.ConvTranspose(
        x, noise(2, 1, 1, 1), strides=(1, 2**24), output_shape=(3, 4)
    ),
    "boxes": lambda g, x: g.PriorBox(*PRIORS, fixed_size=(4.0,), density=(1e6,)),
}


@pytest.mark.parametrize("kind", GREEDY)
def test_what_an_operator_needs_on_the_way_is_held_to_the_limit(kind, request):
    before = nnrun.set_limits(tensor_bytes=X.nbytes)
    request.addfinalizer(lambda: nnrun.set_limits(**before))
    x = noise(1, 1, 1, 24) if kind == "a filter" else X
    with pytest.raises(nnrun.LimitError, match="tensor_bytes"):
        nnrun.Session(unchecked(GREEDY[kind], x), reference=True).run({"x": x})


def test_lengths_that_no_n_gram_has_are_not_tried():
    pool = {"ngram_counts": (0, 0), "ngram_indexes": (0,), "pool_int64s": (5, 6), "mode": "TF"}
    reach = {"min_gram_length": 1, "max_gram_length": 2**40, "max_skip_count": 2**40}
    model = model_of(lambda g, x: g.TfIdfVectorizer(x, **pool, **reach), x=(x := np.array([5, 6, 1, 6])))
    assert nnrun.Session(model).run({"x": x})["y"].tolist() == [2]
    model = model_of(lambda g, x: g.TfIdfVectorizer(x, **pool | {"ngram_counts": (0, 2**40)}, **reach), x=x)
    with pytest.raises(ShapeError, match="places in the pool"):
        nnrun.Session(model).run({"x": x})


def test_a_rewrite_keeps_a_node_whose_further_outputs_are_used():
    statistics = [np.float32([n, n]) for n in (1, 2, 3, 4)]
    model = model_of(lambda g, x: g.BatchNormalization(x, *statistics, outputs=3), x=X)
    assert nnrun.Session(model).run({"x": X})["y2"].tolist() == [4, 4]


def test_an_empty_signal_does_not_give_uninitialised_memory():
    model = model_of(lambda g, x: g.DFT(x, 8, inverse=1, onesided=1), x=(x := noise(2, 0, 2)))
    with pytest.raises(ShapeError, match="signal is empty"):
        nnrun.Session(model).run({"x": x})


def test_pads_may_be_a_matrix():
    model = model_of(lambda g, x: g.Pad(x, [[1, 2]], None, [[3]]), x=X)
    np.testing.assert_array_equal(nnrun.Session(model).run({"x": X})["y"], np.pad(X, [(0, 0)] * 3 + [(1, 2)]))


def test_a_result_is_not_broadcast_to_the_shape_that_was_declared_for_it():
    model = model_of(lambda g, x: g.Neg(g.ReadState(x, variable="v", shape=(5, 2, 3, 4))), x=X)
    with pytest.raises(nnrun.Error, match=r"declared.* float32 5x2x3x4"):
        nnrun.Session(model).run({"x": X})


def test_a_constant_cannot_hold_an_unknown_size():
    with pytest.raises(ShapeError, match=r"cannot hold \[\?, 4\]"):
        Emitter().constant([Dim(), 4])


def test_sizes_that_a_body_declares_are_not_trusted():
    stale = graph_of(lambda g, x: g.Shape(x), x=noise(7, 7))
    model = model_of(lambda g, flag, x: g.If(flag, x, then_branch=stale, else_branch=stale), flag=np.array(True), x=X)
    assert nnrun.Session(model).run({"flag": True, "x": X})["y"].tolist() == [1, 2, 3, 4]


def test_sizes_of_one_name_may_differ():
    def build(g, x, z):
        return g.Shape(g.Reshape(x, g.Concat(g.Shape(z), [-1], axis=0)), start=1)

    model = model_of(build, x=TensorType(X.dtype, (Dim("n"), 6)), z=TensorType(X.dtype, (Dim("n"),)))
    assert nnrun.Session(model).run({"x": noise(4, 6), "z": noise(2)})["y"].tolist() == [12]


def test_attributes_are_checked_and_made_plain_however_a_node_is_made():
    with pytest.raises(nnrun.Error, match=r"'epsilon' cannot be \(\)"):
        Emitter().RMSNormalization(X, noise(4), epsilon=())
    with pytest.raises(nnrun.Error, match="'axis' cannot be"):
        Emitter().Softmax(X, axis=2**64)
    node = Emitter().MaxPool(X, kernel_shape=[np.uint8(1)] * 2).producer
    assert repr(node.attributes["kernel_shape"]) == "(1, 1)"


def test_a_senseless_node_is_named_when_an_older_opset_has_to_spell_it():
    with pytest.raises(ShapeError, match="out of range"):
        unchecked(lambda g, x: g.Split(x, axis=9, num_outputs=2, outputs=2)[0], X).export("onnx", opset=17)
    with pytest.raises(ShapeError, match="must be integers"):
        unchecked(lambda g, x: g.ReduceMax(x, np.float32([3])), X).export("onnx", opset=17)


def test_a_fractional_size_is_refused_and_not_rounded():
    with pytest.raises(nnrun.Error, match="not whole numbers"):
        model_of(lambda g, x: g.Resize(x, None, None, np.float32([1, 2, 7.5, 3])), x=X)
