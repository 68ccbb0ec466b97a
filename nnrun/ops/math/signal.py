"""Fourier transforms, and the windows and filter banks that go with them.

A complex number is a last axis of two, real and imaginary. A last axis of one is a real number.
"""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from nnrun.graph import Array, Cost, Shape, TensorType, differ
from nnrun.ops.core.operands import unknown_sizes
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, in_float32, normal_axis, require

FLOAT32 = np.dtype(np.float32)


def _numbers(x: Array) -> Array:
    return x[..., 0] if x.shape[-1] == 1 else x[..., 0] + 1j * x[..., 1]


def _pairs(z: Array, dtype: np.dtype) -> Array:
    return np.ascontiguousarray(z)[..., None].view(z.real.dtype).astype(dtype, copy=False)


def _spectrum(z: Array, length: int, axis: int, onesided: int) -> Array:
    if onesided and not np.iscomplexobj(z):
        return np.fft.rfft(z, length, axis)
    return np.fft.fft(z, length, axis).take(range(length // 2 + 1), axis) if onesided else np.fft.fft(z, length, axis)


def _require_signal(x: TensorType) -> None:
    require(x.ndim >= 2 and not (differ(x.shape[-1], 1) and differ(x.shape[-1], 2)), "the last axis must be 1 or 2")


def _signal_axis(axis: Array | None, rank: int) -> int:
    index = normal_axis(-2 if axis is None else axis.item(), rank)
    require(index < rank - 1, "the last axis holds the parts of complex numbers, and cannot be transformed")
    return index


@operator()
@in_float32
def DFT(
    x: Array, length: Array | None = None, axis: Array | None = None, *, inverse: int = 0, onesided: int = 0
) -> Array:
    along, count = _signal_axis(axis, x.ndim), None if length is None else length.item()
    require(x.shape[along] > 0, "the signal is empty")  # NumPy's irfft would give uninitialised memory
    if inverse:
        return _pairs((np.fft.irfft if onesided else np.fft.ifft)(_numbers(x), count, along), x.dtype)
    return _pairs(_spectrum(_numbers(x), count or x.shape[along], along, onesided), x.dtype)


@DFT.shape
def dft_shape(
    x: TensorType, length: TensorType | None = None, axis: TensorType | None = None, *, inverse: int, onesided: int
) -> Shape:
    _require_signal(x)
    to_real = inverse and onesided
    if axis is not None and not axis.is_constant:
        return (*unknown_sizes(x.ndim - 1), 1 if to_real else 2)
    along = _signal_axis(None if axis is None else axis.array(), x.ndim)
    count = length.sizes()[0] if length else 2 * (x.shape[along] - 1) if to_real else x.shape[along]
    bins = count // 2 + 1 if onesided and not inverse else count
    return (*x.shape[:along], bins, *x.shape[along + 1 : -1], 1 if to_real else 2)


@DFT.cost
def dft_cost(y: TensorType, x: TensorType, length: Any = None, axis: Any = None, **_: Any) -> Cost:
    """That of a radix-2 transform."""
    bins = y.shape[_signal_axis(None if axis is None else axis.array(), x.ndim)]
    return Cost(y.size * int(bins).bit_length())


@operator(cost=lambda y, *_, **__: Cost(y.size * int(y.shape[2]).bit_length()))
@in_float32
def STFT(
    x: Array, step: Array, window: Array | None = None, length: Array | None = None, *, onesided: int = 1
) -> Array:
    z = x if x.ndim == 2 else _numbers(x)
    count = length.item() if length is not None else x.shape[1] if window is None else len(window)
    frames = sliding_window_view(z, count, axis=1)[:, :: step.item()]
    return _pairs(_spectrum(frames if window is None else frames * window, count, 2, onesided), x.dtype)


@STFT.shape
def stft_shape(
    x: TensorType,
    step: TensorType,
    window: TensorType | None = None,
    length: TensorType | None = None,
    *,
    onesided: int,
) -> Shape:
    if x.ndim != 2:  # PyTorch exports real signals without the last axis
        _require_signal(x)
    count = length.sizes()[0] if length else window.size if window else x.shape[1]
    if window is not None:
        count = agree(count, window.size, "the lengths of the frame and the window")
    return x.shape[0], (x.shape[1] - count) // step.sizes()[0] + 1, count // 2 + 1 if onesided else count, 2


def _cosine_window(size: Array, periodic: int, dtype: np.dtype, *coefficients: float) -> Array:
    angles = 2 * math.pi * np.arange(size.item()) / max(size.item() - (not periodic), 1)
    return np.sum([c * np.cos(k * angles) for k, c in enumerate(coefficients)], axis=0).astype(dtype)


def _output_datatype(*_: Any, output_datatype: np.dtype, **__: Any) -> np.dtype:
    return output_datatype


window_operator = operator(shape=lambda size, **_: tuple(size.sizes()), dtype=_output_datatype)


@window_operator
def HannWindow(size: Array, *, output_datatype: np.dtype = FLOAT32, periodic: int = 1) -> Array:
    return _cosine_window(size, periodic, output_datatype, 0.5, -0.5)


@window_operator
def HammingWindow(
    size: Array, *, alpha: float = 0.54, beta: float = 0.46, output_datatype: np.dtype = FLOAT32, periodic: int = 1
) -> Array:
    return _cosine_window(size, periodic, output_datatype, alpha, -beta)


@window_operator
def BlackmanWindow(size: Array, *, output_datatype: np.dtype = FLOAT32, periodic: int = 1) -> Array:
    return _cosine_window(size, periodic, output_datatype, 0.42, -0.5, 0.08)


@operator(shape=lambda bands, length, *_, **__: (length.sizes()[0] // 2 + 1, *bands.sizes()), dtype=_output_datatype)
def MelWeightMatrix(
    bands: Array, length: Array, rate: Array, lowest: Array, highest: Array, *, output_datatype: np.dtype = FLOAT32
) -> Array:
    # The corners of the triangles are evenly spaced in mel, that is in log(700 + hertz), and then snap down to bins.
    hertz = np.geomspace(700 + lowest.item(), 700 + highest.item(), bands.item() + 2, endpoint=False) - 700
    corners = np.floor(hertz * (length.item() + 1) / rate.item())
    left, peak, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(length.item() // 2 + 1)[:, None]
    fall = np.abs(bins - peak) / np.maximum(np.where(bins < peak, peak - left, right - peak), 1)
    return np.maximum(1 - fall, 0).astype(output_datatype)
