"""Reductions, running sums and sorting."""

from typing import Any

import numpy as np

from nnrun.exporters.ir.table import Translator, translates
from nnrun.graph import Dim, Node, TensorType, Value
from nnrun.ops import Emitter, cast
from nnrun.transforms.decompose.pieces import dtype_of, extent, flipped
from nnrun.transforms.patterns import scalar
from nnrun.transforms.rewrite import rule

LAYERS = {"ReduceL1": "ReduceL1-4", "ReduceL2": "ReduceL2-4"}
LAYERS |= {op: f"{op}-1" for op in ("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum")}
LOGICAL = {"ReduceMax": "ReduceLogicalOr-1", "ReduceMin": "ReduceLogicalAnd-1"}

translates("ReduceSumSquare")(lambda g, x, *axes, **options: g.ReduceSum(g.Mul(x, x), *axes, **options))
translates("ReduceLogSum")(lambda g, x, *axes, **options: g.Log(g.ReduceSum(x, *axes, **options)))


@rule("Equal(peak := ReduceMax(x, axes), const(bound))")
def all_masked(g: Emitter, node: Node, peak: Any, x: Value, axes: Value, bound: Value) -> Value | None:
    """Attention asks this of its scores, but OpenVINO's maximum never falls below the lowest finite number."""
    return g.ReduceMin(g.Equal(x, bound), axes, **peak.producer.attributes) if scalar(bound) == -np.inf else None


@translates(*LAYERS)
def reduction(g: Translator, x: Value, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int) -> Value:
    op = g.node.op
    if axes is None or axes.tensor.dims == (0,):
        if noop_with_empty_axes:
            return g.Abs(x) if op in ("ReduceL1", "ReduceL2") else x
        axes = g.Range(0, g.Size(g.Shape(x)), 1) if x.tensor.dims is None else list(range(x.tensor.ndim))
    kind = LOGICAL[op] if x.tensor.dtype == bool and op in LOGICAL else LAYERS[op]
    return g.layer(kind, x, axes, keep_dims=bool(keepdims))


@translates("ReduceLogSumExp")
def log_sum_exp(g: Translator, x: Value, *axes: Value, keepdims: int, **options: Any) -> Value:
    if dtype_of(x).itemsize < 4:
        return g.CastLike(g.ReduceLogSumExp(cast(g, x, np.float32), *axes, keepdims=keepdims, **options), x)
    largest = float(np.finfo(np.float32).max)
    peak = g.Clip(g.ReduceMax(x, *axes, **options), -largest, largest)  # finite, so that inf - inf cannot arise
    y = g.Add(g.ReduceLogSum(g.Exp(g.Sub(x, peak)), *axes, **options), peak)
    return y if keepdims else g.ReduceMax(y, *axes, keepdims=0, **options)


@translates("CumSum")
def cumulative_sum(g: Translator, x: Value, axis: Value, *, exclusive: int, reverse: int) -> Value:
    return g.layer("CumSum-3", x, g.scalar(axis), exclusive=bool(exclusive), reverse=bool(reverse))


@translates("TopK")
def top_k(g: Translator, x: Value, k: Value, *, axis: int, largest: int, **_: Any) -> list[Value]:
    data = {"axis": axis, "mode": "max" if largest else "min", "sort": "value", "index_element_type": "i64"}
    gives = [g.result.type, TensorType(np.dtype(np.int64), g.result.tensor.dims)]
    if g.version > 10:  # only this revision promises an order for ties
        return g.layer("TopK-11", x, g.scalar(k), gives=gives, stable=True, **data)
    return g.layer("TopK-3", x, g.scalar(k), gives=gives, **data)


@translates("ArgMax", "ArgMin")
def place_of_extreme(g: Translator, x: Value, *, axis: int, keepdims: int, select_last_index: int) -> Value:
    searched = flipped(g, x, axis) if select_last_index else x
    _, place = g.TopK(searched, [1], axis=axis, largest=int(g.node.op == "ArgMax"), outputs=2)
    place = g.Sub(g.Sub(extent(g, x, axis), 1), place) if select_last_index else place
    return place if keepdims else g.Squeeze(place, [axis])


@translates("Unique")
def unique(g: Translator, x: Value, *, axis: int | None, sorted: int) -> list[Value]:
    gives = [g.result.type, *[TensorType(np.dtype(np.int64), (Dim(),))] * 3]
    types: dict[str, Any] = {"index_element_type": "i64", "count_element_type": "i64"}
    y, firsts, inverse, counts = g.layer("Unique-10", x, axis, gives=gives, sorted=True, **types)
    if sorted:
        return [y, firsts, inverse, counts]
    # OpenVINO keeps the order of arrival only if all four outputs are read, so it is restored here.
    firsts, order = g.TopK(firsts, g.Shape(firsts), largest=0, outputs=2)
    _, places = g.TopK(order, g.Shape(order), largest=0, outputs=2)
    return [g.Gather(y, order, axis=axis or 0), firsts, g.Gather(places, inverse), g.Gather(counts, order)]
