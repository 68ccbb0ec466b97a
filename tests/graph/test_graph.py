import pytest

import nnrun
from nnrun.graph import Dim, Layer, Unknown, differ
from nnrun.ops.core.rules import broadcast
from tests.support import graph_of, noise


def test_a_dim_keeps_its_name_only_through_arithmetic_that_keeps_its_value():
    n = Dim("n")
    assert (n * 1 + 0) // 1 == n
    assert n + 1 != n and n + 1 != n + 1
    assert not differ(n, 3)
    with pytest.raises(Unknown):
        max(n, 1)


def test_broadcasting_takes_the_known_size():
    n = Dim("n")
    assert broadcast((n, 1, n), (5, 3)) == (n, 5, 3)


def test_names_are_unique_and_given_ones_win():
    def build(g, x):
        with g.standing_for(Layer("x", "Composite")):
            inner = g.Neg(g.Neg(x))
            return g.Add(inner, 1.0)

    graph = graph_of(build, x=noise(2))
    assert [node.name for node in graph.nodes] == ["x/Neg_1", "x/Neg", "x"]
    assert len({value.name for value in graph.values()}) == 5
    assert graph.find("x", "y") == [graph.inputs[0], graph.outputs["y"]]


def test_a_mistyped_name_gets_the_nearest():
    with pytest.raises(nnrun.Error, match="Did you mean 'pixels'"):
        graph_of(lambda g, pixels: g.Neg(pixels), pixels=noise(2)).find("pixel")
