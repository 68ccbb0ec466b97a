"""Operators that only move data. Most become views, and cost nothing."""

import numpy as np

from nnrun.engine.backends.cpu.lowering.elementwise import copy, fill_around
from nnrun.engine.plan.views import Ints, View, dense_strides, with_shape
from nnrun.engine.planning.builder import PlanBuilder
from nnrun.engine.planning.fusion import Fusion
from nnrun.ops import evaluate


def reshaped(builder: PlanBuilder, view: View, shape: Ints) -> View:
    result = view.reshaped(shape)
    if result is None:
        result = copy(builder, view, builder.temporary(view.shape))._replace(shape=shape, strides=dense_strides(shape))
    return result


def reshape(builder: PlanBuilder, fusion: Fusion) -> str:
    source, result = builder.view(fusion.input), fusion.result
    builder.views[result] = reshaped(builder, source, builder.shape(result))
    return "view" if builder.views[result].buffer is source.buffer else "copy"


def transpose(builder: PlanBuilder, fusion: Fusion) -> str:
    source = builder.view(fusion.input)
    builder.views[fusion.result] = source.transposed(fusion.first.attributes["perm"] or range(len(source.shape))[::-1])
    return "view"


def expand(builder: PlanBuilder, fusion: Fusion) -> str:
    result = fusion.result
    builder.views[result] = builder.view(fusion.input).broadcast(builder.shape(result))
    return "view"


def select(builder: PlanBuilder, fusion: Fusion) -> str | None:
    """Slice and Split. The reference picks from a stand-in with one byte per element, which shows what it picks."""
    x, *parameters = fusion.first.inputs
    if x is None or not builder.is_constant(*parameters):
        return None
    stand_in = np.empty(builder.shape(x), np.uint8)
    parts = evaluate(fusion.first, [stand_in, *(value and builder.array(value) for value in parameters)])
    if any(part.base is not stand_in for part in parts):
        return None
    for result, part in zip(fusion.first.outputs, parts):
        view = builder.view(x)
        starts = np.unravel_index(part.ctypes.data - stand_in.ctypes.data, stand_in.shape)
        for axis, (start, count) in enumerate(zip(starts, part.shape)):
            step = part.strides[axis] // stand_in.strides[axis] if count > 1 else 1
            view = view.sliced(axis, int(start), count, step)
        builder.views[result] = view
    return "view"


def concat(builder: PlanBuilder, fusion: Fusion) -> str | None:
    node, axis = fusion.first, fusion.first.attributes["axis"]
    if not builder.is_static_f32(*node.inputs):
        return None
    parts = [builder.view(value) for value in node.operands]
    model = builder.placement.joined.get(fusion.result) or max(parts, key=lambda part: part.size)
    whole = builder.output(fusion.result, model.order)
    start, routine = 0, "in place"
    for part in parts:
        place = whole.sliced(axis, start, part.shape[axis])
        if part != place:
            copy(builder, part, place)
            routine = "copy"
        start += part.shape[axis]
    return routine


def tile(builder: PlanBuilder, fusion: Fusion) -> str:
    source = builder.view(fusion.input)
    target = builder.output(fusion.result, source.order)
    # With each axis split into its repeats and its cells, tiling is broadcasting.
    once = tuple(n for size in source.shape for n in (1, size))
    repeated = tuple(n for whole, size in zip(target.shape, source.shape) for n in (whole // size, size))
    copy(builder, with_shape(source, once), with_shape(target, repeated))
    return "copy"


def depth_to_space(builder: PlanBuilder, fusion: Fusion) -> str:
    source, block = builder.view(fusion.input), fusion.first.attributes["blocksize"]
    target = builder.output(fusion.result, source.order)
    (batch, _, height, width), channels = source.shape, target.shape[1]
    if fusion.first.attributes["mode"] == "DCR":
        cells = with_shape(source, (batch, block, block, channels, height, width)).transposed((0, 3, 4, 1, 5, 2))
    else:
        cells = with_shape(source, (batch, channels, block, block, height, width)).transposed((0, 1, 4, 2, 5, 3))
    copy(builder, cells, with_shape(target, cells.shape))
    return "copy"


def pad(builder: PlanBuilder, fusion: Fusion) -> str | None:
    node = fusion.first
    x, pads, fill, axes = [*node.inputs, None, None][:4]
    if x is None or pads is None or node.attributes["mode"] != "constant" or not builder.is_constant(pads, fill, axes):
        return None
    if (builder.array(pads) < 0).any():
        return None
    source = builder.view(x)
    before = np.zeros(len(source.shape), int)
    before[slice(None) if axes is None else builder.array(axes).ravel()] = np.split(builder.array(pads).ravel(), 2)[0]
    number = 0 if fill is None else builder.array(fill).item()
    frame = builder.output(fusion.result, source.order)
    copy(builder, source, fill_around(builder, frame, source.shape, before.tolist(), number))
    return "copy"
