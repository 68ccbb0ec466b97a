"""Matrix products and convolutions of quantised tensors.

NumPy multiplies integer matrices without BLAS, many times slower. So the sums are made in a float type that is wide
enough to hold every one of them exactly.
"""

import math
from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Ints, Shape, TensorType, differ
from nnrun.ops.core.operands import Operand, has_rank, require_scalar, require_stretches
from nnrun.ops.core.registry import operator
from nnrun.ops.math.matrices import matmul_cost, matmul_shape
from nnrun.ops.nn.convolution import Conv, conv_cost, conv_shape
from nnrun.ops.quant.quantization import quantized


def _centred(a: Array, a_zero: Array | None, b: Array, b_zero: Array | None, terms: int) -> tuple[Array, Array]:
    """Both operands less their zero points, in a type that can sum this many of their products without rounding."""
    eight_bit_integers = a.dtype.kind in "iu" and b.dtype.kind in "iu" and a.itemsize == b.itemsize == 1
    fits_float32 = eight_bit_integers and terms * _reach(a, a_zero) * _reach(b, b_zero) <= 2**24
    real: Any = np.float32 if fits_float32 else np.float64
    a, b = (x.astype(real) - (0 if zero is None else zero.astype(real)) for x, zero in ((a, a_zero), (b, b_zero)))
    return a, b


def _reach(x: Array, zero_point: Array | None) -> int:
    """How far an element can be from its zero point."""
    zeros = [0] if zero_point is None or not zero_point.size else [int(zero_point.min()), int(zero_point.max())]
    return max(abs(int(end) - zero) for end in (x.min(initial=0), x.max(initial=0)) for zero in zeros)


def _int32(sums: Array) -> Array:
    return sums.astype(np.int64).astype(np.int32)  # an overflow wraps round, as it would in an int32 accumulator


def _requantized(sums: Array, a_scale: Array, b_scale: Array, y_scale: Array, y_zero: Array) -> Array:
    ratio = a_scale.astype(np.float32) * b_scale.astype(np.float32) / y_scale.astype(np.float32).reshape(())
    return quantized(sums.astype(np.float32) * ratio, y_zero.reshape(()), y_zero.dtype)


def _laid_out(parameter: Array | None, trailing_axes: int) -> Any:
    """A scale or zero point as a scalar, or if it is a vector, with this many axes after it."""
    if parameter is not None and parameter.size == 1:
        return parameter.reshape(())
    return parameter if parameter is None or parameter.ndim > 1 else parameter.reshape(-1, *[1] * trailing_axes)


def _require_one_or_each(parameter: Operand | None, shape: Shape, count: Shape, what: str) -> None:
    """A vector must have `count` elements, and anything of higher rank must broadcast to `shape`."""
    if parameter is not None and has_rank(parameter) and differ(parameter.size, 1):
        require_stretches(parameter.shape, count if parameter.ndim == 1 else shape, f"a scale or zero point of {what}")


def _matrix_sums(a: Array, b: Array, a_zero: Array | None, b_zero: Array | None) -> Array:
    return np.matmul(*_centred(a, _laid_out(a_zero, 1), b, _laid_out(b_zero, 0), a.shape[-1]))


@operator(dtype=np.int32, cost=matmul_cost)
def MatMulInteger(a: Array, b: Array, a_zero_point: Array | None = None, b_zero_point: Array | None = None) -> Array:
    """A vector of zero points has one for each row of `a`, or each column of `b`."""
    matmul_integer_shape(a, b, a_zero_point, b_zero_point)
    return _int32(_matrix_sums(a, b, a_zero_point, b_zero_point))


@MatMulInteger.shape
def matmul_integer_shape(
    a: Operand, b: Operand, per_row: Operand | None = None, per_column: Operand | None = None
) -> Shape:
    shape = matmul_shape(a, b)
    _require_one_or_each(per_row, (*a.shape[:-1], 1), a.shape[-2:-1], "the first operand")
    _require_one_or_each(per_column, (*b.shape[:-2], 1, b.shape[-1]), b.shape[1:][-1:], "the second operand")
    return shape


def _output_dtype(*operands: TensorType, **_: Any) -> np.dtype | None:
    return operands[7].dtype  # y_zero_point


@operator(dtype=_output_dtype, cost=lambda y, a, *_: Cost(y.size * a.shape[-1], 2 * y.size))
def QLinearMatMul(
    a: Array,
    a_scale: Array,
    a_zero_point: Array,
    b: Array,
    b_scale: Array,
    b_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
) -> Array:
    shape = qlinear_matmul_shape(a, a_scale, a_zero_point, b, b_scale, b_zero_point, y_scale, y_zero_point)
    sums = _matrix_sums(np.atleast_2d(a), b if b.ndim > 1 else b[:, None], a_zero_point, b_zero_point)
    return _requantized(sums, _laid_out(a_scale, 1), _laid_out(b_scale, 0), y_scale, y_zero_point).reshape(shape)


@QLinearMatMul.shape
def qlinear_matmul_shape(*operands: Operand) -> tuple[Any, ...]:
    a, a_scale, a_zero_point, b, b_scale, b_zero_point, *output = operands
    for parameter in output:
        require_scalar(parameter, "the output's scale or zero point")
    matmul_integer_shape(a, b, a_scale, b_scale)
    return matmul_integer_shape(a, b, a_zero_point, b_zero_point)


@operator(dtype=np.int32, cost=lambda y, x, w, *_, **__: conv_cost(y, x, w))
def ConvInteger(
    x: Array,
    w: Array,
    x_zero_point: Array | None = None,
    w_zero_point: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    """The padding stands for a real 0, which is the zero point."""
    _require_conv_parameters(w, [x_zero_point], [w_zero_point])
    x, w = _centred(x, _laid_out(x_zero_point, 0), w, _laid_out(w_zero_point, w.ndim - 1), math.prod(w.shape[1:]))
    return _int32(Conv(x, w, auto_pad=auto_pad, dilations=dilations, group=group, pads=pads, strides=strides))


@ConvInteger.shape
def conv_integer_shape(
    x: TensorType, w: TensorType, x_zero: TensorType | None = None, w_zero: TensorType | None = None, **geometry: Any
) -> Shape:
    _require_conv_parameters(w, [x_zero], [w_zero])
    return conv_shape(x, w, **geometry)


def _require_conv_parameters(w: Operand, per_tensor: list[Any], per_filter: list[Any]) -> None:
    for parameter in per_tensor:
        require_scalar(parameter, "a scale or zero point of the input or output")
    for parameter in per_filter:
        _require_one_or_each(parameter, (), w.shape[:1], "the weights")


@operator(dtype=_output_dtype)
def QLinearConv(
    x: Array,
    x_scale: Array,
    x_zero_point: Array,
    w: Array,
    w_scale: Array,
    w_zero_point: Array,
    y_scale: Array,
    y_zero_point: Array,
    bias: Array | None = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: Ints | None = None,
    group: int = 1,
    kernel_shape: Ints | None = None,
    pads: Ints | None = None,
    strides: Ints | None = None,
) -> Array:
    """The bias is int32, in units of the input's scale times the weights'."""
    _require_conv_parameters(w, [x_scale, y_scale, y_zero_point], [w_scale])
    geometry = {"auto_pad": auto_pad, "dilations": dilations, "group": group, "pads": pads, "strides": strides}
    sums = ConvInteger(x, w, x_zero_point, w_zero_point, **geometry)
    if bias is not None:
        sums = sums + _laid_out(bias, x.ndim - 2)
    return _requantized(sums, x_scale.reshape(()), _laid_out(w_scale, x.ndim - 2), y_scale, y_zero_point)


@QLinearConv.shape
def qlinear_conv_shape(*operands: Any, **geometry: Any) -> Shape:
    x, x_scale, x_zero_point, w, w_scale, w_zero_point, y_scale, y_zero_point, *bias = operands
    _require_conv_parameters(w, [x_scale, x_zero_point, y_scale, y_zero_point], [w_scale, w_zero_point])
    return conv_shape(x, w, *bias, **geometry)


@QLinearConv.cost
def qlinear_conv_cost(y: TensorType, *operands: TensorType, **_: Any) -> Cost:
    return conv_cost(y, operands[0], operands[3], *operands[8:]) + Cost(other=2 * y.size)
