"""Each limit refuses before the memory or time is spent, names the way to raise it, and can be raised."""

import io
import tracemalloc
from contextlib import contextmanager

import numpy as np
import onnx
import pytest
from PIL import Image

import nnrun
from nnrun.graph import TensorType
from nnrun.graph.limits import LIMITS
from tests.cli.support import DIGITS, SEVEN, main, run
from tests.support import ROOT, graph_of, model_of, noise

X = noise(4)
FORMATS = ["onnx", "ir", "json", "nnr"]
COUNTER, FLAG, ANY = TensorType(np.dtype(np.int64), ()), TensorType(np.dtype(bool), ()), TensorType(X.dtype, X.shape)
both_engines = pytest.mark.parametrize("reference", [False, True])


@pytest.fixture(autouse=True)
def limits_restored():
    before = nnrun.set_limits()
    yield
    nnrun.set_limits(**before)


@contextmanager
def refused(name, limit):
    """And lifted afterwards. NumPy reports its arrays to tracemalloc."""
    nnrun.set_limits(**{name: limit})
    tracemalloc.start()
    try:
        with pytest.raises(nnrun.LimitError, match=rf"limit is {limit:,}\. .*--limit {name}=N.*set_limits"):
            yield
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()
    nnrun.set_limits(**{name: LIMITS[name].highest})


def exported(model, format):
    *weights, data = model.export(format).values()
    return lambda: nnrun.load(data, weights=weights[0] if weights else None)


def result(model, reference=False, **feed):
    return nnrun.Session(model, reference=reference, threads=1).run(feed or {"x": X})["y"]


def chain(step, length):
    def build(g, x):
        y = x
        for _ in range(length):
            y = step(g, y, x)
        return y

    return build


def loop(g, x, trips, step=lambda g, x: g.Neg(x)):
    body = graph_of(lambda g, i, go, x: [g.Identity(go), step(g, x)], i=COUNTER, go=FLAG, x=ANY)
    return g.Loop(trips, np.array(True), x, body=body)


def branch(g, x, step):
    then, otherwise = graph_of(step, x=ANY), graph_of(lambda g, x: g.Abs(x), x=ANY)
    return g.If(g.Less(g.ReduceMax(x, keepdims=0), 9.0), x, then_branch=then, else_branch=otherwise)


def nested(depth, wrap):
    return (lambda g, x: wrap(g, x, nested(depth - 1, wrap))) if depth else lambda g, x: g.Neg(x)


@pytest.mark.parametrize("format", FORMATS)
def test_nodes(format):
    load = exported(model_of(chain(lambda g, y, x: g.Neg(y), 30), x=X), format)
    with refused("nodes", 20):
        load()
    assert result(load()).tolist() == X.tolist()


@pytest.mark.parametrize("format", FORMATS)
def test_nesting(format):
    load = exported(model_of(nested(3, branch), x=X), format)
    with refused("nesting", 2):
        load()
    assert result(load()).tolist() == (-X).tolist()


@pytest.mark.parametrize("wrap", [branch, lambda g, x, step: loop(g, x, 1, step)], ids=["If", "Loop"])
def test_the_deepest_nesting_fits_the_stack(wrap):
    nnrun.set_limits(nesting=(depth := LIMITS["nesting"].highest))
    model = exported(model_of(nested(depth, wrap), x=X), "nnr")()
    assert nnrun.summarize(model).plan
    assert result(model).tolist() == (-X).tolist()


LONG_CHAINS = {
    "fused": lambda g, y, x: g.Max(y, x),
    "joined": lambda g, y, x: g.Concat(y, x, axis=0),
    "viewed": lambda g, y, x: g.Transpose(y),
    "planned in stages": lambda g, y, x: g.Compress(y, g.Equal(x, x)),
}


@pytest.mark.parametrize("kind", LONG_CHAINS)
def test_a_long_graph_needs_no_recursion(kind):
    model = model_of(lambda g, x: chain(LONG_CHAINS[kind], 1100)(g, g.Neg(x)), x=X)
    assert result(model)[-4:].tolist() == (-X).tolist()


MEGA = np.array([8, 1 << 20])
LARGE_RESULTS = {
    "a fixed shape": lambda g, x, shape: g.Add(g.ConstantOfShape(MEGA), g.ReduceMax(x)),
    "a kernel's": lambda g, x, shape: g.Relu(g.Expand(g.ReduceMax(x), MEGA)),
    "a shape from data": lambda g, x, shape: g.ConstantOfShape(shape),
    "padding": lambda g, x, shape: g.LpPool(
        g.Reshape(x, [1, 1, 4]), kernel_shape=(1,), pads=(0, 1 << 23), strides=(1 << 22,)
    ),
}


@both_engines
@pytest.mark.parametrize("kind", LARGE_RESULTS)
def test_tensor_bytes(kind, reference):
    model = model_of(LARGE_RESULTS[kind], x=X, shape=MEGA)
    result(model, reference, x=X, shape=MEGA)  # so that compiling is not measured
    with refused("tensor_bytes", 1 << 20):
        result(model, reference, x=X, shape=MEGA)


def test_a_constant_past_the_limit_is_not_folded_and_does_not_stop_a_run_that_never_needs_it():
    nnrun.set_limits(tensor_bytes=1000)
    large = graph_of(lambda g, x: g.Add(x, g.ReduceMax(g.ConstantOfShape([1000]))), x=ANY)
    small = graph_of(lambda g, x: g.Neg(x), x=ANY)
    model = model_of(lambda g, x, flag: g.If(flag, x, then_branch=large, else_branch=small), x=X, flag=FLAG)
    assert result(model, x=X, flag=False).tolist() == (-X).tolist()
    with refused("tensor_bytes", 1000):
        result(model, x=X, flag=True)


def test_a_sparse_constant_counts_as_dense():
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["": 21]> g () => (float y) {y = Neg(w)}')
    values, indices = onnx.numpy_helper.from_array(X, "w"), onnx.numpy_helper.from_array(np.arange(4))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, indices, MEGA.tolist()))
    loaded = nnrun.load(model.SerializeToString())
    with refused("tensor_bytes", 1 << 20):
        loaded.weights["w"]


def test_rows_that_a_loop_collects():
    body = graph_of(lambda g, i, go: [g.Identity(go), g.ConstantOfShape([1 << 16])], i=COUNTER, go=FLAG)
    with refused("tensor_bytes", 1 << 20):
        nnrun.Session(model_of(lambda g: g.Loop(None, np.array(True), body=body)), reference=True).run({})


def test_inputs_that_are_unpacked_or_made_up():
    model = model_of(lambda g, x: g.Neg(x), x=TensorType(X.dtype, tuple(MEGA.tolist())))
    np.savez_compressed(file := io.BytesIO(), x=np.zeros(MEGA, np.float32))
    for inputs in [], [file.getvalue()]:
        with refused("tensor_bytes", 1 << 20):
            nnrun.read_inputs(model, inputs)


def test_arena_bytes():
    model = model_of(LARGE_RESULTS["a kernel's"], x=X, shape=MEGA)
    result(model, x=X, shape=MEGA)
    with refused("arena_bytes", 1 << 20):
        result(model, x=X, shape=MEGA)


def test_folded_bytes():
    model = model_of(lambda g, x: g.Add(x, chain(lambda g, y, x: g.Neg(y), 500)(g, g.constant(noise(9999, 4)))), x=X)
    with refused("folded_bytes", 1 << 20):
        model.optimized()
    with refused("folded_bytes", 1 << 20):
        result(model)


@both_engines
@pytest.mark.parametrize("trips", [None, 2**63 - 1])
def test_an_endless_loop(trips, reference):
    model = model_of(lambda g, x: loop(g, x, trips), x=X)
    result(model_of(lambda g, x: g.Neg(x), x=X))
    with refused("iterations", 100):
        result(model, reference)


def test_nested_loops_share_a_count_that_starts_afresh_with_each_run():
    session = nnrun.Session(model_of(nested(3, lambda g, x, step: loop(g, x, 5, step)), x=X), reference=True)
    with refused("iterations", 154):
        session.run({"x": X})
    nnrun.set_limits(iterations=5 + 25 + 125)
    assert session.run({"x": X})["y"].tolist() == session.run({"x": X})["y"].tolist() == (-X).tolist()


def test_pixels_of_a_picture_and_of_the_frame_that_a_model_asks_for():
    model = nnrun.load(DIGITS)
    with refused("pixels", 100):
        nnrun.read_inputs(model, [SEVEN])
    with refused("pixels", 1 << 20):
        nnrun.read_inputs(model_of(lambda g, x: g.Neg(x), x=TensorType(X.dtype, (1, 3, 9999, 9999))), [SEVEN])


def test_pillows_own_limit_gives_way_to_a_higher_one(monkeypatch):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 10)
    with refused("pixels", 20):
        nnrun.read_inputs(nnrun.load(DIGITS), [SEVEN])
    assert nnrun.read_inputs(nnrun.load(DIGITS), [SEVEN])


def test_key_bytes():
    [data] = nnrun.load(DIGITS).export("nnr", password="x").values()
    with refused("key_bytes", 1 << 20):
        nnrun.load(data, password="x")
    assert nnrun.load(data, password="x").is_protected


def test_a_secret_model_names_the_limit_but_no_layer():
    [data] = model_of(lambda g, x: loop(g, x, None), x=X).export("nnr", secret=True).values()
    nnrun.set_limits(iterations=5)
    with pytest.raises(nnrun.LimitError, match=r"^A loop.*--limit iterations=N") as caught:
        result(nnrun.load(data), reference=True)
    assert "layer" not in str(caught.value)


def test_the_flag():
    assert "--limit nodes=N" in run("dump", DIGITS, "--limit", "nodes=3", status=1).stderr
    run("dump", DIGITS, "--limit", "nodes=1e3", "--limit", "tensor-bytes=inf")
    for wrong, message in (
        ("node=3", "'nodes'"),
        ("nodes=many", "such as"),
        ("nesting=999", "to 48"),
        ("nodes=nan", "0"),
    ):
        assert message in run("dump", DIGITS, "--limit", wrong, status=2).stderr
    for command in main.list_commands(None):
        assert "--limit" in run(command, "--help").stdout


def test_the_manual_states_each_default():
    manual = (ROOT / "docs" / "security.md").read_text("utf-8")
    for name, limit in LIMITS.items():
        default = f"{limit.default >> 30} GiB" if name.endswith("bytes") else f"{limit.default:,}"
        assert f"| `{name}` | {default} |" in manual
