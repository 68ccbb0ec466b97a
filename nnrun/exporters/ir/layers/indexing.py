"""Gathering and scattering. IR's older revisions take no negative indices, so those are made positive first."""

from typing import Any

import numpy as np

from nnrun.exporters.ir.table import Translator, require, translates
from nnrun.graph import Value
from nnrun.ops import cast
from nnrun.transforms.decompose.pieces import dtype_of, extent

REDUCTIONS = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}

translates("NonZero")(lambda g, x: g.layer("NonZero-3", x, output_type="i64"))


def _from_start(g: Translator, indices: Value, size: Value) -> Value:
    if indices.weights is not None and indices.weights.array().min(initial=0) >= 0:
        return indices
    return g.Where(g.Less(indices, g.like(indices, 0)), g.Add(indices, cast(g, size, dtype_of(indices))), indices)


def _paths_from_start(g: Translator, x: Value, paths: Value, first_axis: int) -> Value:
    return _from_start(g, paths, g.Gather(g.Shape(x), g.Range(first_axis, g.Add(extent(g, paths, -1), first_axis), 1)))


@translates("Gather")
def gather(g: Translator, x: Value, indices: Value, *, axis: int) -> Value:
    if g.version > 10:
        return g.layer("Gather-8", x, indices, axis, batch_dims=0)
    size = g.Gather(g.Shape(x), axis % x.tensor.ndim) if x.tensor.ndim > 1 else g.Size(x)
    return g.layer("Gather-1", x, _from_start(g, indices, size), axis)


@translates("GatherElements")
def gather_elements(g: Translator, x: Value, indices: Value, *, axis: int) -> Value:
    return g.layer("GatherElements-6", x, _from_start(g, indices, extent(g, x, axis)), axis=axis)


@translates("GatherND")
def gather_nd(g: Translator, x: Value, paths: Value, *, batch_dims: int) -> Value:
    kind = "GatherND-8" if batch_dims > 1 else "GatherND-5"  # the older one merges the batch axes
    return g.layer(kind, x, _paths_from_start(g, x, paths, batch_dims), batch_dims=batch_dims)


@translates("ScatterElements")
def scatter_elements(g: Translator, x: Value, indices: Value, updates: Value, *, axis: int, reduction: str) -> Value:
    inputs = x, _from_start(g, indices, extent(g, x, axis)), updates, axis
    if reduction == "none":
        return g.layer("ScatterElementsUpdate-3", *inputs)
    require(reduction in REDUCTIONS, f"IR has no counterpart of reduction={reduction}")
    return g.layer("ScatterElementsUpdate-12", *inputs, reduction=REDUCTIONS[reduction], use_init_val=True)


@translates("ScatterND")
def scatter_nd(g: Translator, x: Value, paths: Value, updates: Value, *, reduction: str) -> Value:
    inputs = x, _paths_from_start(g, x, paths, 0), updates
    if reduction == "none":
        return g.layer("ScatterNDUpdate-4", *inputs)
    require(reduction in REDUCTIONS, f"IR has no counterpart of reduction={reduction}")
    return g.layer("ScatterNDUpdate-15", *inputs, reduction=REDUCTIONS[reduction])


@translates("Compress")
def compress(g: Translator, x: Value, condition: Value, *, axis: int | None) -> Value:
    places = g.Squeeze(g.NonZero(condition), [0])
    return g.Gather(g.Reshape(x, [-1]), places) if axis is None else g.Gather(x, places, axis=axis)


@translates("OneHot")
def one_hot(g: Translator, indices: Value, depth: Value, values: Value, *, axis: int) -> Value:
    depth = g.scalar(depth, np.int64)
    indices = _from_start(g, cast(g, indices, np.int64), depth)
    return g.layer("OneHot-1", indices, depth, g.Gather(values, 1), g.Gather(values, 0), axis=axis)


@translates("ReverseSequence")
def reverse_sequence(g: Translator, x: Value, lengths: Any, *, batch_axis: int, time_axis: int) -> Value:
    return g.layer("ReverseSequence-1", x, lengths, batch_axis=batch_axis, seq_axis=time_axis)
