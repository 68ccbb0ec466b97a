import numpy as np
import pytest

from nnrun.graph import Layer
from nnrun.ops import interpret
from nnrun.transforms.optimize import optimize
from nnrun.transforms.rewrite import rewrite, rule
from tests.support import assert_close, graph_of, noise

X = noise(2, 4, 5, 4)
W = noise(4, 4, 1, 1)


def gelu(g, x):
    return g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5)


def tanh_gelu(g, x):
    inner = g.Mul((2 / np.pi) ** 0.5, g.Add(x, g.Mul(0.044715, g.Pow(x, 3.0))))
    return g.Mul(g.Mul(0.5, x), g.Add(1.0, g.Tanh(inner)))


def layer_norm(g, x, axis=-1):
    centred = g.Sub(x, g.ReduceMean(x, [axis]))
    normal = g.Div(centred, g.Sqrt(g.Add(g.ReduceMean(g.Pow(centred, 2.0), [axis]), 1e-5)))
    return g.Add(g.Mul(normal, noise(4)), noise(4, seed=1))


def shared_conv(g, x):
    y = g.Conv(x, W)
    return g.Add(g.Mul(y, 2.0), y)


CASES = {
    "gelu": (gelu, ["Gelu"]),
    "tanh gelu": (tanh_gelu, ["Gelu"]),
    "swish": (lambda g, x: g.Mul(g.Sigmoid(x), x), ["Swish"]),
    "hard swish": (lambda g, x: g.Div(g.Mul(x, g.Clip(g.Add(x, 3.0), 0.0, 6.0)), 6.0), ["HardSwish"]),
    "layer norm": (layer_norm, ["LayerNormalization"]),
    "scales": (lambda g, x: g.Sub(g.Div(g.Conv(x, W, noise(4)), noise(4, 1, 1)), 2.0), ["Conv"]),
    "a scale along another axis": (lambda g, x: g.Mul(g.Conv(x, W), noise(4)), ["Conv", "Mul"]),
    "a divisor that is not constant": (lambda g, x: g.Div(2.0, g.Conv(x, W)), ["Conv", "Div"]),
    "a value that another node needs": (shared_conv, ["Conv", "Mul", "Add"]),
    "a one that broadcasts": (lambda g, x: g.Mul(x, np.ones((1,) * 5, np.float32)), ["Mul"]),
    "transposes": (lambda g, x: g.Transpose(g.Transpose(x, perm=(0, 2, 3, 1)), perm=(0, 3, 1, 2)), []),
    "shape arithmetic": (lambda g, x: g.Reshape(x, g.Concat(g.Shape(x, end=1), [-1], axis=0)), ["Reshape"]),
    "a large constant": (lambda g, x: g.Expand(g.constant(X), [999, 2, 4, 5, 4]), ["Expand"]),
}


@pytest.mark.parametrize(("build", "ops"), CASES.values(), ids=CASES)
def test_a_rewrite_keeps_the_result(build, ops):
    graph = graph_of(build, x=X)
    before = [node.op for node in graph.nodes]
    optimized = optimize(graph)
    assert [node.op for node in optimized.nodes] == ops
    assert [node.op for node in graph.nodes] == before
    assert list(optimized.outputs) == ["y"]
    assert_close(*interpret(optimized, [X]), *interpret(graph, [X]))


def test_normalisation_along_another_axis_is_not_layer_norm():
    assert "LayerNormalization" not in [
        node.op for node in optimize(graph_of(lambda g, x: layer_norm(g, x, 1), x=X)).nodes
    ]


def test_a_fused_node_records_its_layers():
    def build(g, x):
        with g.standing_for(Layer("conv", "Convolution")):
            x = g.Conv(x, W)
        with g.standing_for(Layer("bias", "Add")):
            return g.Add(x, noise(4, 1, 1))

    (node,) = optimize(graph_of(build, x=X)).nodes
    assert [layer.name for layer in node.layers] == ["conv", "bias"]


def test_a_very_deep_graph_needs_no_recursion():
    def build(g, x):
        for _ in range(3000):
            x = g.Identity(g.Neg(x))
        return x

    assert len(optimize(graph_of(build, x=X)).nodes) == 3000


@pytest.mark.parametrize("bug", [AttributeError, KeyError, TypeError])
def test_a_bug_in_a_rule_is_not_swallowed(bug):
    @rule("Relu(x)")
    def broken(g, node, x):
        raise bug

    with pytest.raises(bug):
        rewrite(graph_of(lambda g, x: g.Relu(x), x=noise(3)), [broken])
