"""Elementwise functions of vectors. Each is also a kernel that applies it to a span of floats: see `over_span`."""

import math
from collections.abc import Callable
from typing import Any

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address
from nnrun.engine.backends.cpu.jit.tiles import (
    Tile,
    as_exponent,
    clamp,
    exponent_of,
    if_less,
    larger,
    load,
    load_first,
    nearest_integer,
    square_root,
    store,
    store_first,
)

#: Adding this to a small float rounds it to an integer, which then lies in the lowest bits.
ROUNDER = 1.5 * 2**23


def over_span(function: Any) -> Callable[..., None]:
    """The kernel that computes `count` results. An operand's step is 4, or 0 if it is one vector, repeated."""
    arity = function.arity

    def span(
        tile: Tile, count: int, out: Address, a: Address, a_step: int, b: Address, b_step: int, c: Address, c_step: int
    ) -> None:
        v, whole = tile.vector, count & -tile.lanes
        for i in range(0, whole, tile.lanes):
            operands = load(v, a + i * a_step, 0), load(v, b + i * b_step, 0), load(v, c + i * c_step, 0)
            store(function(*operands[:arity]), out + i * 4, 0)
        left = count - whole
        if left:
            a, b, c = a + whole * a_step, b + whole * b_step, c + whole * c_step
            operands = load_first(v, a, left), load_first(v, b, left), load_first(v, c, left)
            store_first(function(*operands[:arity]), out + whole * 4, left)

    return span


@helper
def add(a: Tile, b: Tile) -> Tile:
    return a + b


@helper
def subtract(a: Tile, b: Tile) -> Tile:
    return a - b


@helper
def multiply(a: Tile, b: Tile) -> Tile:
    return a * b


@helper
def divide(a: Tile, b: Tile) -> Tile:
    return a / b


@helper
def maximum(a: Tile, b: Tile) -> Tile:
    return larger(a, b)


@helper
def minimum(a: Tile, b: Tile) -> Tile:
    return -larger(-a, -b)


@helper
def absolute(x: Tile) -> Tile:
    return abs(x)


@helper
def sqrt(x: Tile) -> Tile:
    return square_root(x)


@helper
def round_to_even(x: Tile) -> Tile:
    return nearest_integer(x)


@helper
def where(condition: Tile, then: Tile, otherwise: Tile) -> Tile:
    return if_less(0, condition, then, otherwise)


@helper
def clip(x: Tile, low: Tile, high: Tile) -> Tile:
    return clamp(x, low, high)


@helper
def quantize(x: Tile, scale: Tile, zero_point: Tile) -> Tile:
    return nearest_integer(x / scale) + zero_point


@helper
def saturate(x: Tile, low: Tile, high: Tile) -> Tile:
    """NaN becomes `low`."""
    return if_less(low, x, if_less(x, high, x, high), low)


@helper
def dequantize(x: Tile, scale: Tile, zero_point: Tile) -> Tile:
    return (x - zero_point) * scale


@helper
def round_to_scale(x: Tile, scale: Tile) -> Tile:
    return nearest_integer(x / scale) * scale


@helper
def leaky(x: Tile, slope: Tile) -> Tile:
    return if_less(x, 0, x * slope, x)


@helper
def hard_sigmoid(x: Tile, alpha: Tile, beta: Tile) -> Tile:
    return clamp(x * alpha + beta, 0, 1)


@helper
def hard_swish(x: Tile) -> Tile:
    return x * clamp(x * (1 / 6) + 0.5, 0, 1)


@helper
def exp(x: Tile) -> Tile:
    """2**n * e**r with a small r, to within 2 units in the last place. Results below 2e-38 are zero."""
    x = clamp(x, -87, 89)
    shifted = x * 1.44269504 + (ROUNDER + 126)  # one below the bias, so that n = 128 still has an exponent
    n = shifted - (ROUNDER + 126)
    r = x - n * 0.693359375 + n * 2.12194440e-4  # ln 2 in two parts, the first of them exact
    twice = 2 + r * (1.999999414 + r * (0.99998299 + r * (0.333352724 + r * (0.0837958606 + r * 0.01658062928))))
    return twice * as_exponent(shifted)


@helper
def sigmoid(x: Tile) -> Tile:
    return 1 / (1 + exp(-x))


@helper
def swish(x: Tile, alpha: Tile) -> Tile:
    return x / (1 + exp(-alpha * x))


@helper
def tanh(x: Tile) -> Tile:
    s = x * x
    series = x + x * s * (-1 / 3 + s * (2 / 15 + s * (-17 / 315 + s * (62 / 2835))))
    return if_less(s, 0.09, series, 1 - 2 / (exp(x + x) + 1))  # the quotient cancels near zero


@helper
def tanh_gelu(x: Tile) -> Tile:
    return x / (1 + exp(x * (-1.59576912 - 0.0713548163 * x * x)))


@helper
def normal_tail(a: Tile) -> Tile:
    """The chance that a standard normal exceeds `a`, for 0 <= a <= 6, within 2e-7: its log2 is nearly a polynomial."""
    high = 0.00785398465 + a * (-0.000699235894 + a * 2.50444302e-05)
    power = -0.999999547 + a * (-1.15112887 + a * (-0.45901395 + a * (-0.053070527 + a * high)))
    shifted = power + (ROUNDER + 127)
    r = power - (shifted - (ROUNDER + 127))
    rest = 1 + r * (0.693146978 + r * (0.240222421 + r * (0.0555073375 + r * (0.00967151286 + r * 0.00132647271))))
    return rest * as_exponent(shifted)


@helper
def gelu(x: Tile) -> Tile:
    a = abs(x)
    return if_less(x, 0, 0, x) - if_less(a, 6, a * normal_tail(a), 0)


@helper
def erf(x: Tile) -> Tile:
    s, a = x * x, abs(x) * 1.41421356
    series = x * (1.12837917 + s * (-0.376126389 + s * (0.112837917 + s * (-0.0268661706 + s * 0.00522397763))))
    size = if_less(6, a, 1, 1 - 2 * normal_tail(a))
    return if_less(s, 0.09, series, if_less(x, 0, -size, size))


@helper
def multiply_add(x: Tile, factor: Tile, shift: Tile) -> Tile:
    return x * factor + shift


@helper
def floor(x: Tile) -> Tile:
    nearest = nearest_integer(x)
    return if_less(x, nearest, nearest - 1, nearest)


@helper
def log(x: Tile) -> Tile:
    """n ln 2 + 2 atanh(s), where x = 2**n (1 + s) / (1 - s) with a small s."""
    is_small = if_less(x, 1, 1, -1)
    normal = x * if_less(x, 1, 2**32, 2**-32)  # away from the denormals and from overflow
    n = exponent_of(normal * 1.41421356)
    m = normal * as_exponent(ROUNDER + 127 - n)
    s = (m - 1) / (m + 1)
    t = s * s
    series = 2 * s + s * t * (2 / 3 + t * (2 / 5 + t * (2 / 7 + t * (2 / 9))))
    y = (n - 32 * is_small) * 0.693147181 + series
    return if_less(0, x, if_less(x, math.inf, y, x), if_less(abs(x), 1e-45, -math.inf, math.nan))


@helper
def softplus(x: Tile) -> Tile:
    e = exp(-abs(x))
    return if_less(x, 0, 0, x) + if_less(e, 0.01, e * (1 - e * (1 / 2 - e * (1 / 3 - e / 4))), log(1 + e))
