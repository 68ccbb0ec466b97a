import ml_dtypes
import numpy as np
import pytest

from nnrun.graph import STRING
from nnrun.graph.errors import RunError, ShapeError
from tests.ops.checking import f32, run


def cast(x, to, **attributes):
    return run("Cast", x, to=np.dtype(to), **attributes)


def test_numbers_become_plain_text():
    texts = cast(f32([314.15926, 1e-5, 2, np.nan, -np.inf]), STRING)
    assert texts.tolist() == ["314.15927", "0.00001", "2", "NaN", "-INF"]
    assert cast([True, False], STRING).tolist() == ["1", "0"]
    assert cast(7, STRING).tolist() == "7"


def test_text_becomes_numbers():
    assert cast(np.array(["1e-5", "+inf", "-INF"], STRING), float).tolist() == [1e-5, np.inf, -np.inf]
    assert cast(np.array(["9007199254740993", "-3", "100.5"], STRING), np.int64).tolist() == [2**53 + 1, -3, 100]
    with pytest.raises(RunError, match="Hello"):
        cast(np.array(["Hello"], STRING), np.float32)


def test_integers_keep_their_low_bits():
    assert cast(np.int16([200]), np.int8).tolist() == [-56]
    assert cast([-9, 8, 17], ml_dtypes.int4).tolist() == [7, -8, 1]


@pytest.mark.parametrize(
    ("to", "saturate", "expected"),
    [
        (ml_dtypes.float8_e4m3fn, 1, [448, -448]),
        (ml_dtypes.float8_e4m3fn, 0, [np.nan, np.nan]),
        (ml_dtypes.float8_e5m2, 1, [57344, -57344]),
        (ml_dtypes.float8_e5m2, 0, [np.inf, -np.inf]),
        (ml_dtypes.float6_e2m3fn, 0, [7.5, -7.5]),
        (ml_dtypes.float4_e2m1fn, 0, [6, -6]),
    ],
)
def test_saturation(to, saturate, expected):
    np.testing.assert_array_equal(cast(f32([1e6, -np.inf]), to, saturate=saturate).astype(float), expected)


def test_float64_is_rounded_once():
    just_off_ties = [1 + 2**-8 + 2**-40, 1 + 3 * 2**-8 - 2**-40]
    assert cast(just_off_ties, ml_dtypes.bfloat16).tolist() == [1 + 2**-7, 1 + 2**-7]


@pytest.mark.parametrize(("mode", "expected"), [("up", [1, 2, 2, 2]), ("down", [1] * 4), ("nearest", [1, 1, 2, 2])])
def test_rounding_to_a_power_of_two(mode, expected):
    assert cast(f32([1, 1.25, 1.5, 1.75]), ml_dtypes.float8_e8m0fnu, round_mode=mode).tolist() == expected


def test_any_type_converts_to_any_other():
    narrow = ["bfloat16", "float8_e5m2", "float8_e8m0fnu", "float6_e3m2fn", "float4_e2m1fn", "int4", "uint2"]
    types = [np.dtype(name) for name in ("bool", "uint8", "int64", "float16", "float64", "object", *narrow)]
    for shape in [(), (0, 2), (2,)]:
        for source in types:
            x = cast(np.ones(shape), source)
            assert all((cast(cast(x, target), float) == np.ones(shape)).all() for target in types)


def test_bitcast_needs_equal_widths():
    assert run("BitCast", np.uint16(15360), to=np.dtype(np.float16)) == 1
    with pytest.raises(ShapeError, match="int4 cannot be read as uint8"):
        run("BitCast", np.zeros(2, ml_dtypes.int4), to=np.dtype(np.uint8))
