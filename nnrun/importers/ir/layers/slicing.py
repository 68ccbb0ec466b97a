"""Slices and reorderings along axes."""

from typing import Any, Literal

import numpy as np

from nnrun.graph import Array, Ints, Value
from nnrun.importers.ir.operands import (
    FIRST,
    INT64,
    LAST,
    count_up,
    flipped,
    ints,
    length,
    positions,
    size_of,
    unsqueezed,
    vector,
)
from nnrun.importers.ir.table import converts
from nnrun.ops import Emitter
from nnrun.ops.core.rules import normal_axis, require


@converts("Slice")
def sliced(g: Emitter, x: Value, start: Value, stop: Value, step: Value, axes: Value | None = None) -> Value:
    return g.Slice(x, vector(g, start), vector(g, stop), axes and vector(g, axes), vector(g, step))


@converts("StridedSlice")
def strided_slice(
    g: Emitter,
    x: Value,
    begin: Value,
    end: Value,
    stride: Value | None = None,
    *,
    begin_mask: Ints = (),
    end_mask: Ints = (),
    new_axis_mask: Ints = (),
    shrink_axis_mask: Ints = (),
    ellipsis_mask: Ints = (),
) -> Value:
    """Entry i of the inputs and masks is item i of a NumPy index: a slice, an integer, None or `...`."""
    count = length(begin)
    masks = (begin_mask, end_mask, new_axis_mask, shrink_axis_mask, ellipsis_mask)
    from_start, to_end, new, shrink, ellipsis = (np.array([*mask, *[0] * count][:count], bool) for mask in masks)
    require(ellipsis.sum() <= 1, "it has more than one ellipsis")
    new &= ~ellipsis
    sliced = ~(new | ellipsis)
    shrink &= sliced

    def axes(present: Array) -> Array:
        """Each entry's axis in a tensor that has the `present` ones. After an ellipsis they count from the end."""
        return np.cumsum(present) - 1 - np.where(np.cumsum(ellipsis), present.sum(), 0)

    def overridden(bounds: Value, mask: Array, other: Any) -> Value:
        return g.Where(mask, other, bounds) if mask.any() else bounds

    steps = overridden(vector(g, stride) if stride else g.constant([1] * count, INT64), shrink, 1)
    backwards = g.Less(steps, 0)
    starts = overridden(vector(g, begin), from_start, g.Where(backwards, -1, 0))
    stops = overridden(vector(g, end), to_end, g.Where(backwards, FIRST, LAST))
    stops = overridden(stops, shrink, g.Where(g.Equal(starts, -1), LAST, g.Add(starts, 1)))
    if sliced.any():
        starts, stops, steps = (v if sliced.all() else g.Gather(v, sliced.nonzero()[0]) for v in (starts, stops, steps))
        x = g.Slice(x, starts, stops, axes(sliced)[sliced], steps)
    x = g.Squeeze(x, axes(sliced)[shrink]) if shrink.any() else x
    return unsqueezed(g, x, axes(~(shrink | ellipsis))[new].tolist())


@converts("SliceScatter")
def slice_scatter(
    g: Emitter, x: Value, updates: Value, start: Value, stop: Value, step: Value, axes: Value | None = None
) -> Value:
    places = sliced(g, g.Reshape(count_up(g, g.Size(x)), g.Shape(x), allowzero=1), start, stop, step, axes)
    flat = g.ScatterElements(*(g.Reshape(tensor, [-1]) for tensor in (x, places, updates)))
    return g.Reshape(flat, g.Shape(x), allowzero=1)


@converts("Reverse")
def reverse(g: Emitter, x: Value, axes: Value, *, mode: Literal["index", "mask"]) -> Value:
    chosen = sorted(set(ints(axes))) if mode == "index" else np.flatnonzero(ints(axes)).tolist()
    return flipped(g, x, *chosen) if chosen else x


@converts("ReverseSequence")
def reverse_sequence(g: Emitter, x: Value, lengths: Value, *, batch_axis: int = 0, seq_axis: int = 1) -> Value:
    leading = [normal_axis(axis, x.tensor.ndim) for axis in (seq_axis, batch_axis)]
    if sorted(leading) == [0, 1]:
        return g.ReverseSequence(x, vector(g, lengths), time_axis=leading[0], batch_axis=leading[1])
    order = [*leading, *(axis for axis in range(x.tensor.ndim) if axis not in leading)]
    y = g.ReverseSequence(g.Transpose(x, perm=tuple(order)), vector(g, lengths))
    return g.Transpose(y, perm=tuple(np.argsort(order).tolist()))


@converts("Roll")
def roll(g: Emitter, x: Value, shifts: Value, axes: Value) -> Value:
    shifts = g.Expand(vector(g, shifts), [length(axes)])
    for position, axis in enumerate(ints(axes)):
        sources = g.Mod(g.Sub(positions(g, x, axis), g.Gather(shifts, position)), size_of(g, x, axis))
        x = g.Gather(x, sources, axis=axis)
    return x


@converts("ShuffleChannels")
def shuffle_channels(g: Emitter, x: Value, *, axis: int = 1, group: int = 1) -> Value:
    return g.Gather(x, g.Reshape(g.Transpose(g.Reshape(positions(g, x, axis), [group, -1])), [-1]), axis=axis)
