"""Padding. What negative amounts take away is sliced off, since OpenVINO can crash when its Pad crops."""

from typing import Any

import numpy as np

from nnrun.exporters.ir.layers.shapes import on_every_axis
from nnrun.exporters.ir.table import Translator, require, translates
from nnrun.graph import Array, Value
from nnrun.ops import Emitter, cast
from nnrun.transforms.decompose.pieces import extent


@translates("Pad")
def pad(g: Translator, x: Value, pads: Value, fill: Any = None, axes: Any = None, *, mode: str) -> Value:
    before, after = g.Split(cast(g, pads, np.int64), num_outputs=2, outputs=2)
    if axes is not None:
        listed = [axis % x.tensor.ndim for axis in axes.tensor.array().tolist()]
        before, after = (on_every_axis(g, part, listed, x.tensor.ndim, 0) for part in (before, after))
    if pads.tensor.is_constant and (pads.tensor.array() >= 0).all():
        return _grown(g, x, before, after, fill, mode)
    growth = g.Max(before, 0), g.Max(after, 0)
    if mode == "constant":  # a crop may reach into what the other end gains
        return _cropped(g, _grown(g, x, *growth, fill, mode), before, after)
    return _grown(g, _cropped(g, x, before, after), *growth, fill, mode)


def _cropped(g: Translator, x: Value, before: Value, after: Value) -> Value:
    return g.Slice(x, g.Neg(g.Min(before, 0)), g.Add(g.Shape(x), g.Min(after, 0)))


def _grown(g: Translator, x: Value, before: Value, after: Value, fill: Value | None, mode: str) -> Value:
    if mode == "wrap":
        require(before.tensor.is_constant and after.tensor.is_constant, "IR cannot wrap by variable amounts")
        return _wrapped(g, x, before.tensor.array(), after.tensor.array())
    if mode == "constant" and fill is not None and fill.weights is None:  # OpenVINO would pad with zeros
        inside, y = (_grown(g, each, before, after, None, mode) for each in (g.Expand(np.float32(1), g.Shape(x)), x))
        return g.Where(g.Equal(inside, 1.0), y, g.scalar(fill))
    value = None if mode != "constant" else g.like(x, 0) if fill is None else g.scalar(fill)
    grown = Emitter().Pad(x, g.Concat(before, after, axis=0)).type
    return g.layer("Pad-1", x, before, after, value, gives=[grown], pad_mode=mode)


def _wrapped(g: Translator, x: Value, before: Array, after: Array) -> Value:
    for axis in np.flatnonzero(before + after).tolist():
        size = extent(g, x, axis)
        x = g.Gather(x, g.Mod(g.Range(-int(before[axis]), g.Add(size, int(after[axis])), 1), size), axis=axis)
    return x


@translates("CenterCropPad")
def center_crop_pad(g: Translator, x: Value, sizes: Value, *, axes: Any) -> Value:
    axes = [axis % x.tensor.ndim for axis in axes or range(x.tensor.ndim)]
    growth = g.Sub(cast(g, sizes, np.int64), g.Gather(g.Shape(x), axes))
    before = g.Div(growth, 2)
    return g.Pad(x, g.Concat(before, g.Sub(growth, before), axis=0), None, axes)
