import numpy as np
import pytest

from nnrun.graph import Cost
from nnrun.graph.errors import ShapeError
from nnrun.ops import cost_of
from tests.ops.checking import emitted, run, typed
from tests.support import assert_close, noise


@pytest.mark.parametrize(
    ("a", "b"),
    [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((5, 1, 4, 3), (2, 3, 1)), ((2, 0), (0, 3)), ((0, 2), (2, 3))],
)
def test_matmul_shapes_are_numpy_s(a, b):
    assert_close(run("MatMul", noise(*a), noise(*b)), np.asarray(noise(*a) @ noise(*b)))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij, jk", [(2, 3), (3, 4)]),
        ("aB", [(2, 3)]),
        ("...ii->...i", [(2, 3, 3)]),
        ("i...j,...j->...i", [(2, 1, 3), (5, 4, 3)]),
        ("ij,jk,kl->", [(2, 3), (3, 4), (4, 2)]),
        (",i", [(), (3,)]),
        ("ij,jk", [(2, 0), (0, 3)]),
    ],
)
def test_einsum_reads_equations_as_numpy_does(equation, shapes):
    operands = [noise(*shape) for shape in shapes]
    assert_close(run("Einsum", *operands, equation=equation), np.asarray(np.einsum(equation, *operands)))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "cost"),
    [
        ("MatMul", [typed(2**12, 2**12), typed(2**12, 2**12)], {}, Cost(2**36)),
        ("Gemm", [typed(3, 2), typed(4, 3), typed(4)], {"transA": 1, "transB": 1}, Cost(24, 8)),
        ("Einsum", [typed(5, 2, 3), typed(5, 3, 4)], {"equation": "bij,bjk->bik"}, Cost(120)),
    ],
)
def test_costs(op, inputs, attributes, cost):
    y = emitted(op, *inputs, **attributes)
    assert cost_of(y.producer, inputs, [y.type]) == cost


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "message"),
    [
        ("MatMul", [typed(2, 3), typed(4, 5)], {}, "3 and 4"),
        ("MatMul", [typed(), typed(4)], {}, "scalar"),
        ("Gemm", [typed(2, 3), typed(3, 4), typed(3)], {}, "bias"),
        ("Det", [typed(2, 3)], {}, "2 and 3"),
        ("Einsum", [typed(2, 3)], {"equation": "ii"}, "diagonal"),
        ("Einsum", [typed(2, 3)], {"equation": "ij->k"}, "must occur"),
        ("Einsum", [typed(2, 3)], {"equation": "ijk"}, "does not suit"),
        ("Einsum", [typed(2, 3)], {"equation": "ij,jk"}, "no equation"),
    ],
)
def test_rules_refuse(op, inputs, attributes, message):
    with pytest.raises(ShapeError, match=message):
        emitted(op, *inputs, **attributes)
