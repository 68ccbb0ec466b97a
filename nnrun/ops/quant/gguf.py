"""Decoding the block-quantised weights of GGUF files.

A format is a record layout and a function from its fields to numbers. Each field arrives as a matrix with a row per
block. Products are float32 and taken from left to right, as the specification rounds them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array, Shape
from nnrun.graph.errors import UnsupportedError
from nnrun.ops.core.operands import Operand, equal_shapes, has_rank
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import require
from nnrun.ops.tensor.generators import FLOAT32

NONLINEAR = np.array([-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113], np.int8)
#: The sixteen 4-bit floats, doubled so that all are whole. Their scales are halved to match.
DOUBLED_FLOAT4 = np.array([0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12], np.int8)


class Format(NamedTuple):
    elements: int
    record: np.dtype
    decode: Callable[..., Array]


FORMATS: dict[str, Format] = {}


def _format(name: str, elements: int, layout: str, decode: Callable[..., Array]) -> None:
    FORMATS[f"gguf:{name}"] = Format(elements, np.dtype(layout), decode)


def _codes(octets: Array, bits: int, run: int = 1) -> Array:
    """Small codes. Each run of bytes gives the lowest bits of all its bytes, then the next lowest, and so on."""
    shifts = np.arange(0, 8, bits, dtype=np.uint8)[:, None]
    codes = octets.reshape(len(octets), -1, 1, run) >> shifts & (2**bits - 1)
    return codes.reshape(len(octets), -1).astype(np.int8)


def _five_bits(high: Array, low: Array, high_run: int, low_run: int) -> Array:
    return _codes(low, 4, low_run) + 16 * _codes(high, 1, high_run)


def _scaled(scales: Array, codes: Array, offsets: Array | None = None) -> Array:
    """Each scale, and each offset that is subtracted, serves an equal share of the block."""
    share = codes.shape[1] // scales.shape[1]
    y = scales.repeat(share, 1) * codes
    return y if offsets is None else y - offsets.repeat(share, 1)


def _q2_k(pairs: Array, q: Array, d: Array, m: Array) -> Array:
    return _scaled(d * (pairs & 15), _codes(q, 2, 32), m * (pairs >> 4))


def _q3_k(high: Array, q: Array, scale_low: Array, scale_high: Array, d: Array) -> Array:
    scales = _codes(scale_low, 4, 8) + 16 * _codes(scale_high, 2, 4) - 32
    return _scaled(d * scales, _codes(q, 2, 32) + 4 * _codes(high, 1, 32) - 4)


def _with_six_bit_scales(d: Array, m: Array, packed: Array, codes: Array) -> Array:
    """Eight scales and eight offsets. The last four of each borrow the two spare bits of the first four."""
    first_scales, first_offsets, last = np.split(packed, 3, 1)
    scales = np.hstack([first_scales & 63, last & 15 | first_scales >> 6 << 4])
    offsets = np.hstack([first_offsets & 63, last >> 4 | first_offsets >> 6 << 4])
    return _scaled(d * scales, codes, m * offsets)


def _q5_k(d: Array, m: Array, packed: Array, high: Array, low: Array) -> Array:
    return _with_six_bit_scales(d, m, packed, _five_bits(high, low, 32, 32))


def _q6_k(low: Array, high: Array, scales: Array, d: Array) -> Array:
    return _scaled(d * scales, _codes(low, 4, 64) + 16 * _codes(high, 2, 32) - 32)


def _iq4_xs(d: Array, scale_high: Array, scale_low: Array, q: Array) -> Array:
    return _scaled(d * (_codes(scale_low, 4) + 16 * _codes(scale_high, 2) - 32), NONLINEAR[_codes(q, 4, 16)])


def _tq1_0(first: Array, second: Array, third: Array, d: Array) -> Array:
    """A byte is a fraction of 256 whose ternary digits are the codes. Tripling it drops the leading digit."""
    shifted = [
        run * np.uint8(3**place) for run, digits in ((first, 5), (second, 5), (third, 4)) for place in range(digits)
    ]
    return d * ((np.hstack(shifted).astype(np.int16) * 3 >> 8) - 1)


def _mxfp4(exponent: Array, q: Array) -> Array:
    return np.ldexp(np.float32(1), exponent.astype(np.int32) - 128) * DOUBLED_FLOAT4[_codes(q, 4, 16)]


def _nvfp4(scales: Array, q: Array) -> Array:
    """The scales are 8-bit floats without a sign, whose NaN counts as 0."""
    exponent, fraction = (scales >> 3 & 15).astype(np.int32), scales & 7
    halves = np.ldexp((fraction + 8 * (exponent > 0)).astype(FLOAT32), np.maximum(exponent, 1) - 11)
    return _scaled(np.where(scales == 127, 0, halves), DOUBLED_FLOAT4[_codes(q, 4, 8)])


_format("q1_0", 128, "f2,16u1", lambda d, q: np.where(_codes(q, 1), d, -d))
_format("q2_0", 64, "f2,16u1", lambda d, q: d * (_codes(q, 2) - 1))
_format("q4_0", 32, "f2,16u1", lambda d, q: d * (_codes(q, 4, 16) - 8))
_format("q4_1", 32, "f2,f2,16u1", lambda d, m, q: d * _codes(q, 4, 16) + m)
_format("q5_0", 32, "f2,4u1,16u1", lambda d, high, q: d * (_five_bits(high, q, 1, 16) - 16))
_format("q5_1", 32, "f2,f2,4u1,16u1", lambda d, m, high, q: d * _five_bits(high, q, 1, 16) + m)
_format("q8_0", 32, "f2,32i1", lambda d, q: d * q)
_format("q8_1", 32, "f2,f2,32i1", lambda d, total, q: d * q)
_format("q2_k", 256, "16u1,64u1,f2,f2", _q2_k)
_format("q3_k", 256, "32u1,64u1,8u1,4u1,f2", _q3_k)
_format("q4_k", 256, "f2,f2,12u1,128u1", lambda d, m, s, q: _with_six_bit_scales(d, m, s, _codes(q, 4, 32)))
_format("q5_k", 256, "f2,f2,12u1,32u1,128u1", _q5_k)
_format("q6_k", 256, "128u1,64u1,16i1,f2", _q6_k)
_format("q8_k", 256, "f4,256i1,16i2", lambda d, q, totals: d * q)
_format("iq4_nl", 32, "f2,16u1", lambda d, q: d * NONLINEAR[_codes(q, 4, 16)])
_format("iq4_xs", 256, "f2,2u1,4u1,128u1", _iq4_xs)
_format("tq1_0", 256, "32u1,16u1,4u1,f2", _tq1_0)
_format("tq2_0", 256, "64u1,f2", lambda q, d: d * (_codes(q, 2, 32) - 1))
_format("mxfp4", 32, "u1,16u1", _mxfp4)
_format("nvfp4", 64, "4u1,32u1", _nvfp4)


@operator(dtype=lambda x, output_dtype, **_: output_dtype)
def DequantizePacked(x: Array, *, format: str, shape: tuple[int, ...], output_dtype: np.dtype = FLOAT32) -> Array:
    packed_shape(x, format=format, shape=shape)
    if format not in FORMATS:  # among them the IQ1, IQ2 and IQ3 families, which index large codebooks
        raise UnsupportedError(f"the format {format!r} cannot be decoded; quantise to one of {', '.join(FORMATS)}")
    if not x.size:
        return np.zeros(shape, output_dtype)
    blocks = np.ascontiguousarray(x).view(FORMATS[format].record)
    fields = [blocks[name].reshape(len(blocks), -1) for name in blocks.dtype.names or ()]
    y = FORMATS[format].decode(*(field.astype(FLOAT32) if field.dtype.kind == "f" else field for field in fields))
    return y.reshape(shape).astype(output_dtype, copy=False)


@DequantizePacked.shape
def packed_shape(x: Operand, *, format: str, shape: tuple[int, ...], **_: Any) -> Shape:
    if known := FORMATS.get(format):
        require(len(shape) > 0 and shape[-1] % known.elements == 0, f"rows must be whole blocks of {known.elements}")
        needed = math.prod(shape) // known.elements * known.record.itemsize
        equal_shapes(x.shape if has_rank(x) else (needed,), (needed,), "the bytes given and those that the shape needs")
    return shape
