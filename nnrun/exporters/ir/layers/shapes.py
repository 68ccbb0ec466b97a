"""Reshaping, slicing, and tensors made from sizes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.exporters.ir.elements import element_type
from nnrun.exporters.ir.table import Translator, renames, translates
from nnrun.graph import Array, Dim, TensorType, Value, is_known, type_of_sizes
from nnrun.ops import cast
from nnrun.transforms.decompose.pieces import END, diagonals, dtype_of, extent

BLOCK_ORDERS = {"DCR": "blocks_first", "CRD": "depth_first"}

renames({"Squeeze": "Squeeze-1", "Unsqueeze": "Unsqueeze-1"})
renames({"Expand": "Broadcast-3"}, mode="bidirectional")

translates("Reshape")(lambda g, x, shape, *, allowzero: g.layer("Reshape-1", x, shape, special_zero=not allowzero))
translates("Transpose")(lambda g, x, *, perm: g.layer("Transpose-1", x, list(perm or range(x.tensor.ndim)[::-1])))
translates("Concat")(lambda g, *inputs, axis: g.layer("Concat-1", *inputs, axis=axis))
translates("Size")(lambda g, x: g.ReduceProd(g.Shape(x), [0], keepdims=0) if x.tensor.dims != () else g.constant(1))


@translates("Shape")
def shape(g: Translator, x: Value, *, start: int, end: int | None) -> Value:
    dims = x.tensor.dims
    whole = TensorType(np.dtype(np.int64), (Dim(),)) if dims is None else type_of_sizes(dims)
    sizes = g.layer("ShapeOf-3", x, output_type="i64", gives=[whole])
    if start == 0 and end is None:
        return sizes
    if dims is None:
        return g.Slice(sizes, [start], [END if end is None else end])
    return g.Gather(sizes, list(range(len(dims))[start:end]))


@translates("Flatten")
def flatten(g: Translator, x: Value, *, axis: int) -> Value:
    if axis in (0, 1):
        return g.layer("Reshape-1", x, [0 if axis else 1, -1], special_zero=True)
    sizes = g.Concat(g.ReduceProd(g.Shape(x, end=axis)), g.ReduceProd(g.Shape(x, start=axis)), axis=0)
    return g.layer("Reshape-1", x, sizes, special_zero=False)


@translates("DepthToSpace", "SpaceToDepth")
def move_blocks(g: Translator, x: Value, *, blocksize: int, mode: str) -> Value:
    return g.layer(f"{g.node.op}-1", x, block_size=blocksize, mode=BLOCK_ORDERS[mode])


@translates("Split")
def split(g: Translator, x: Value, lengths: Any = None, *, axis: int, **_: Any) -> Any:
    count = len(g.node.outputs)
    if lengths is None:
        size = Dim() if x.tensor.dims is None else x.tensor.shape[axis]
        if is_known(size) and size % count == 0:
            return g.layer("Split-1", x, axis, num_splits=count)
        each = g.Div(g.Add(extent(g, x, axis), count - 1), count)  # the last part may be shorter
        lengths = g.Concat(g.Expand(each, [count - 1]), [-1], axis=0)
    return g.layer("VariadicSplit-1", x, axis, lengths)


@translates("Slice")
def slice_(g: Translator, x: Value, starts: Value, ends: Value, axes: Any = None, steps: Any = None) -> Value:
    starts, ends = cast(g, starts, np.int64), cast(g, ends, np.int64)
    steps = g.constant([1] * starts.tensor.size, np.int64) if steps is None else cast(g, steps, np.int64)
    if g.version > 10:
        return g.layer("Slice-8", x, starts, ends, steps, axes)
    listed = range(starts.tensor.size) if axes is None else axes.tensor.array().tolist()
    listed = [axis + x.tensor.ndim if axis < 0 else axis for axis in listed]
    rank = max(listed) + 1
    bounds = [on_every_axis(g, part, listed, rank, fill) for part, fill in ((starts, 0), (ends, 0), (steps, 1))]
    whole, none = tuple(int(axis not in listed) for axis in range(rank)), (0,) * rank
    masks: dict[str, Any] = dict.fromkeys(("new_axis_mask", "shrink_axis_mask", "ellipsis_mask"), none)
    return g.layer("StridedSlice-1", x, *bounds, begin_mask=whole, end_mask=whole, **masks)


def on_every_axis(g: Translator, values: Value, axes: Sequence[int], rank: int, fill: int) -> Value:
    if list(axes) == list(range(rank)):
        return values
    places = [axes.index(axis) if axis in axes else len(axes) for axis in range(rank)]
    return g.Gather(g.Concat(values, [fill], axis=0), places)


@translates("Tile")
def tile(g: Translator, x: Value, repeats: Value) -> Value:
    if repeats.tensor.is_constant or len(x.tensor.dims or ()) <= 3:
        return g.layer("Tile-1", x, repeats)
    # With computed repeats along more than three axes, OpenVINO's Tile leaves its result unwritten.
    new_axes = list(range(0, 2 * x.tensor.ndim, 2))
    y = g.Expand(g.Unsqueeze(x, new_axes), on_every_axis(g, repeats, new_axes, 2 * x.tensor.ndim, 1))
    return g.layer("Reshape-1", y, g.Mul(g.Shape(x), repeats), special_zero=False)


@translates("ConstantOfShape")
def constant_of_shape(g: Translator, sizes: Value, *, value: Array | None) -> Value:
    return g.layer("Broadcast-3", np.float32(0) if value is None else value.reshape(()), sizes, mode="numpy")


@translates("Range")
def range_(g: Translator, *bounds: Value) -> Value:
    return g.layer("Range-4", *map(g.scalar, bounds), output_type=element_type(dtype_of(bounds[0])))


@translates("EyeLike")
def eye_like(g: Translator, x: Value, *, k: int, **_: Any) -> Value:
    return cast(g, g.Equal(diagonals(g, x), k), dtype_of(g.result))
