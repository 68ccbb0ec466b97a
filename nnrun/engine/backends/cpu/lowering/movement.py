"""Operators that only move data. Most become views, and cost nothing."""

import numpy as np

from nnrun.engine.backends.cpu.lowering.builder import CpuBuilder
from nnrun.engine.backends.cpu.lowering.elementwise import copy, fill_around
from nnrun.engine.plan.views import View, with_shape
from nnrun.engine.planning.fusion import Fusion
from nnrun.graph import Ints
from nnrun.ops import evaluate


def reshaped(builder: CpuBuilder, view: View, shape: Ints) -> View:
    return view.reshaped(shape) or with_shape(builder.contiguous(view), shape)


def reshape(builder: CpuBuilder, fusion: Fusion) -> str:
    source, result = builder.view(fusion.input), fusion.result
    builder.views[result] = reshaped(builder, source, builder.shape(result))
    return "view" if builder.views[result].buffer is source.buffer else "copy"


def transpose(builder: CpuBuilder, fusion: Fusion) -> str:
    source = builder.view(fusion.input)
    builder.views[fusion.result] = source.transposed(fusion.first.attributes["perm"] or range(len(source.shape))[::-1])
    return "view"


def expand(builder: CpuBuilder, fusion: Fusion) -> str:
    result = fusion.result
    builder.views[result] = builder.view(fusion.input).broadcast(builder.shape(result))
    return "view"


def select(builder: CpuBuilder, fusion: Fusion) -> str | None:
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


def concat(builder: CpuBuilder, fusion: Fusion) -> str | None:
    node, axis = fusion.first, fusion.first.attributes["axis"]
    if not builder.fits_buffer(*node.inputs):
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


def tile(builder: CpuBuilder, fusion: Fusion) -> str:
    source = builder.view(fusion.input)
    target = builder.output(fusion.result, source.order)
    # With each axis split into its repeats and its cells, tiling is broadcasting.
    once = tuple(n for size in source.shape for n in (1, size))
    repeated = tuple(n for whole, size in zip(target.shape, source.shape) for n in (whole // size, size))
    copy(builder, with_shape(source, once), with_shape(target, repeated))
    return "copy"


def depth_to_space(builder: CpuBuilder, fusion: Fusion) -> str:
    source, block = builder.view(fusion.input), fusion.first.attributes["blocksize"]
    target = builder.output(fusion.result, source.order)
    (batch, _, height, width), channels = source.shape, target.shape[1]
    if fusion.first.attributes["mode"] == "DCR":
        cells = with_shape(source, (batch, block, block, channels, height, width)).transposed((0, 3, 4, 1, 5, 2))
    else:
        cells = with_shape(source, (batch, channels, block, block, height, width)).transposed((0, 1, 4, 2, 5, 3))
    copy(builder, cells, with_shape(target, cells.shape))
    return "copy"


def pad(builder: CpuBuilder, fusion: Fusion) -> str | None:
    node, mode = fusion.first, fusion.first.attributes["mode"]
    x, pads, fill, axes = [*node.inputs, None, None][:4]
    if x is None or pads is None or not builder.is_constant(pads, fill, axes) or (builder.array(pads) < 0).any():
        return None
    shape, before = builder.shape(x), np.zeros(len(builder.shape(x)), int)
    before[slice(None) if axes is None else builder.array(axes).ravel()] = np.split(builder.array(pads).ravel(), 2)[0]
    after = builder.shape(fusion.result) - before - shape
    if mode in ("reflect", "wrap") and (np.maximum(before, after) > np.subtract(shape, mode == "reflect")).any():
        return None  # more than once over
    source = builder.view(x)
    frame = builder.output(fusion.result, source.order)
    if mode == "constant":
        number = 0 if fill is None else builder.array(fill).astype(source.dtype).item()
        copy(builder, source, fill_around(builder, frame, shape, before.tolist(), number))
        return "copy"
    # Each axis in turn grows from what is there so far.
    parts = [frame]
    for axis, size in enumerate(shape):
        parts.append(parts[-1].sliced(axis, int(before[axis]), size))
    copy(builder, source, parts[-1])
    for axis, size in reversed(list(enumerate(shape))):
        inside, start, end = parts[axis + 1], int(before[axis]), int(after[axis])
        firsts, step = {"edge": ((0, size - 1), 0), "reflect": ((start, size - 2), -1), "wrap": ((size - start, 0), 1)}[
            mode
        ]
        for first, at, count in zip(firsts, (0, start + size), (start, end)):
            if count:
                copy(builder, inside.sliced(axis, first, count, step), parts[axis].sliced(axis, at, count))
    return "copy"
