"""Kernels for other types than float32 equal the reference bit for bit, at the ends of each type too."""

import itertools

import numpy as np
import pytest

import nnrun
from tests.engine.test_routines import routines_run
from tests.support import model_of

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1e-45, 0.5, -0.5, 1.0, 2.5, -100.75]


def numbers(dtype, count=37, seed=0):
    dtype, random = np.dtype(dtype), np.random.default_rng(seed)
    if dtype.kind in "fb":
        return random.choice(SPECIAL if dtype.kind == "f" else [False, True], count).astype(dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return random.choice(np.array([low, low + 1, high, high - 1, 0, 1, 2, 7, max(low, -1), max(low, -7)], dtype), count)


def check(build, **inputs):
    model = model_of(build, **inputs)
    session, expected = nnrun.Session(model, threads=1), nnrun.Session(model, reference=True).run(inputs)
    assert "numpy" not in routines_run(session, inputs)
    for name, y in session.run(inputs).items():
        np.testing.assert_array_equal(y, expected[name], name, strict=True)
        assert y.dtype != bool or y.view(np.uint8).max() <= 1


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "uint64"])
def test_integer_arithmetic_wraps_around(dtype):
    def build(g, a, b):
        three, top = np.array(3, dtype), np.array(5, dtype)
        binary = [getattr(g, op)(a, b) for op in ("Add", "Sub", "Mul", "Min", "Max", "BitwiseXor")]
        chained = g.Div(g.Mul(g.Add(a, b), a), three)
        return [*binary, chained, g.Mod(a, three), g.Mod(a, three, fmod=1), g.Clip(a, None, top), g.Neg(a)]

    check(build, a=numbers(dtype), b=numbers(dtype, seed=1))


@pytest.mark.parametrize("dtype", ["uint8", "int32", "int64", "float32", "float64"])
def test_comparisons_and_choices(dtype):
    def build(g, a, b):
        flags = [getattr(g, op)(a, b) for op in ("Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual")]
        return [*flags, g.Where(g.Or(g.Not(g.And(*flags[:2])), g.Xor(*flags[2:4])), a, b), g.Where(flags[1], a, b)]

    check(build, a=numbers(dtype, 99), b=numbers(dtype, 99, seed=1))


CAST = ["bool", "int8", "uint16", "int32", "int64", "float32", "float64"]


@pytest.mark.parametrize(("source", "target"), [*itertools.permutations(CAST, 2), ("uint64", "float32")])
def test_casts(source, target):
    x = numbers(source)
    if x.dtype.kind == "f" and np.dtype(target).kind in "iu":  # what does not fit is undefined
        x = np.where(np.isfinite(x), abs(x) if target == "uint16" else x, 3)
    check(lambda g, x: g.Cast(x, to=np.dtype(target)), x=x)


@pytest.mark.parametrize("dtype", ["float32", "int64", "uint8"])
@pytest.mark.parametrize("seed", range(3))
def test_ranking_breaks_ties_and_places_nan_as_the_reference_does(dtype, seed):
    def build(g, x):
        extremes = [op(x, axis=1, select_last_index=last) for op in (g.ArgMax, g.ArgMin) for last in (0, 1)]
        tops = [y for largest in (0, 1) for k in (1, 4, 9) for y in g.TopK(x, [k], largest=largest, outputs=2)]
        return [*extremes, *tops, g.ReduceMax(x, [1]), g.ReduceMin(x, [1])]

    check(build, x=numbers(dtype, 180, seed).reshape(20, 9))


def test_a_divisor_from_data_is_left_to_the_reference_which_refuses_zero():
    session = nnrun.Session(model_of(lambda g, a, b: g.Div(a, b), a=np.int32([1]), b=np.int32([1])))
    with pytest.raises(nnrun.Error, match="divided by zero"):
        session.run({"a": np.int32([1]), "b": np.int32([0])})


def test_a_sequence_length_out_of_range_is_refused():
    w = np.ones((1, 2, 2), np.float32)
    feed = {"x": np.ones((3, 2, 2), np.float32), "lengths": np.int32([1, 4])}
    session = nnrun.Session(model_of(lambda g, x, lengths: g.RNN(x, w, w, None, lengths), **feed))
    with pytest.raises(nnrun.Error, match="sequence lengths must lie between 0 and 3"):
        session.run(feed)
    assert routines_run(session, feed | {"lengths": np.int32([0, 3])})[0].startswith("recurrent")
