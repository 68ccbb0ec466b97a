"""Normalisation. IR's MVN has no scale or bias, and OpenVINO fuses those that follow it."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from nnrun.exporters.ir.table import Translator, require, translates
from nnrun.graph import Value
from nnrun.ops import cast
from nnrun.transforms.decompose.pieces import dtype_of


def _standardized(g: Translator, x: Value, axes: Iterable[int], epsilon: float, mode: str = "INSIDE_SQRT") -> Value:
    return g.layer("MVN-6", x, list(axes), gives=[x.type], eps=epsilon, eps_mode=mode, normalize_variance=True)


def _axes_from(x: Value, axis: int) -> list[int]:
    return list(range(axis, 0 if axis < 0 else x.tensor.ndim))


def _scaled_by_channel(g: Translator, y: Value, scale: Value, bias: Value, rank: int) -> Value:
    return g.Add(g.Mul(y, g.per_channel(scale, rank)), g.per_channel(bias, rank))


@translates("BatchNormalization")
def batch_norm(g: Translator, x: Value, *statistics: Value, epsilon: float) -> Value:
    return g.layer("BatchNormInference-5", x, *(cast(g, part, dtype_of(x)) for part in statistics), epsilon=epsilon)


@translates("InstanceNormalization")
def instance_norm(g: Translator, x: Value, scale: Value, bias: Value, *, epsilon: float) -> Value:
    return _scaled_by_channel(g, _standardized(g, x, _axes_from(x, 2), epsilon), scale, bias, x.tensor.ndim)


@translates("GroupNormalization")
def group_norm(g: Translator, x: Value, scale: Value, bias: Value, *, epsilon: float, num_groups: int) -> Value:
    y = g.Reshape(_standardized(g, g.Reshape(x, [0, num_groups, -1]), [2], epsilon), g.Shape(x))
    return _scaled_by_channel(g, y, scale, bias, x.tensor.ndim)


@translates("LayerNormalization")
def layer_norm(g: Translator, x: Value, scale: Value, bias: Any = None, *, axis: int, epsilon: float) -> list[Value]:
    axes, statistics = _axes_from(x, axis), []
    if len(g.node.outputs) > 1:
        wide = cast(g, x, dtype_of(g.node.outputs[1]))
        mean = g.ReduceMean(wide, axes)
        statistics = [mean, _inverse_rms(g, g.Sub(wide, mean), axes, epsilon)]
    y = g.Mul(_standardized(g, x, axes, epsilon), scale)
    return [y if bias is None else g.Add(y, bias), *statistics]


def _inverse_rms(g: Translator, x: Value, axes: list[int], epsilon: float) -> Value:
    return g.Reciprocal(g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), axes), float(epsilon))))


@translates("RMSNormalization")
def rms_norm(g: Translator, x: Value, scale: Value, *, axis: int, epsilon: float) -> Value:
    wide = cast(g, x, np.float32) if dtype_of(x).itemsize < 4 else x
    y = g.Mul(cast(g, g.Mul(wide, _inverse_rms(g, wide, _axes_from(x, axis), epsilon)), dtype_of(scale)), scale)
    return cast(g, y, dtype_of(g.result))


@translates("MeanVarianceNormalization")
def mean_variance_norm(g: Translator, x: Value, *, axes: tuple[int, ...], epsilon: float) -> Value:
    return _standardized(g, x, axes or range(x.tensor.ndim), epsilon, "OUTSIDE_SQRT")


@translates("LpNormalization")
def lp_norm(g: Translator, x: Value, *, axis: int, p: int) -> Value:
    norm = (g.ReduceL1 if p == 1 else g.ReduceL2)(x, [axis])
    return g.Div(x, g.Where(g.Equal(norm, 0.0), 1.0, norm))


@translates("LRN")
def local_response_norm(g: Translator, x: Value, *, alpha: float, beta: float, bias: float, size: int) -> Value:
    require(size % 2, "IR centres its window, so the size must be odd")
    return g.layer("LRN-1", x, [1], alpha=alpha, beta=beta, bias=bias, size=size)
