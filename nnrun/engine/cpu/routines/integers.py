"""Quantised products, exact, on 16-bit integers: twice the multiplications per instruction of float32.

In the arena, 8-bit tensors are float32 that hold whole numbers, so that quantising fuses like any other arithmetic.
"""

import numpy as np

from nnrun.engine.cpu.routines.elementwise import apply, dense_along, share_of
from nnrun.engine.cpu.routines.finish import finish_of
from nnrun.engine.cpu.routines.matrices import Rows, gemm, panels
from nnrun.engine.cpu.routines.movement import reshaped
from nnrun.engine.cpu.routines.rows import along_rows
from nnrun.engine.draft import Draft
from nnrun.engine.expressions import quantized
from nnrun.engine.fusion import Fusion
from nnrun.engine.memory import ceil_div, rounded_up
from nnrun.engine.views import View
from nnrun.graph import Array, Value


def dynamic_quantize(draft: Draft, fusion: Fusion) -> str | None:
    if len(fusion.first.outputs) != 3 or not draft.is_native(*fusion.first.inputs):
        return None
    x, (result, scale, zero_point) = fusion.input, fusion.first.outputs
    flat = reshaped(draft, draft.view(x), (draft.view(x).size,))
    share = share_of(flat.size, 1, draft.threads)
    tasks = ceil_div(flat.size, share)
    flat, extents = dense_along(draft, flat, 0), draft.temporary((tasks, 2))
    draft.call("quantize.extent", tasks, 8 * flat.size, x=flat, y=extents, size=flat.size, share=share)
    places = {"scale": draft.output(scale), "zero_point": draft.output(zero_point)}
    draft.call("quantize.uint8_grid", 1, 0, extents=extents, count=tasks, **places)
    return apply(draft, {result: quantized(x, scale, zero_point, np.dtype(np.uint8))}) and "quantize"


def integer_matmul(draft: Draft, fusion: Fusion) -> str | None:
    if fusion.scale is None:
        return None
    x, w, x_zero, w_zero = [*fusion.first.inputs, None, None][:4]
    assert x and w
    (depth, columns), width = draft.shape(w), draft.tile.width
    a = draft.once((x, x_zero), lambda: _narrowed(draft, x, x_zero))
    b = draft.packed(("int16 panels", width), [w, *filter(None, [w_zero])], lambda *w: panels(_pairs(*w), width))
    finish = finish_of(draft, fusion, columns)
    scale = reshaped(draft, draft.view(fusion.scale), (draft.type(fusion.scale).size,))
    scale = dense_along(draft, scale.broadcast((columns,)), 0)
    c = draft.output(fusion.result)
    rows = Rows(c.shape[:-1], a.strides[:-1], c.strides[:-1], (finish.residual or c).strides[:-1])
    gemm(draft, a, b, c, finish, rows, columns, ceil_div(depth, 2), scale=scale)
    return f"int16 gemm {draft.tile}"


def _narrowed(draft: Draft, x: Value, zero_point: Value | None) -> View:
    """Each cell is a pair of int16."""
    source = dense_along(draft, draft.view(x), -1)
    pairs = draft.temporary((*source.shape[:-1], rounded_up(source.shape[-1], draft.tile.lanes) // 2))
    zero = draft.view(zero_point) if zero_point else draft.numbers(0)
    along_rows(draft, "quantize.narrow", [source, pairs], zero_point=zero)
    return pairs


def _pairs(w: Array, zero_point: Array | int = 0) -> Array:
    """Each two rows interleaved, in cells that pass for float32."""
    centred = np.pad(w.astype(np.int16) - np.ravel(zero_point).astype(np.int16), [(0, len(w) % 2), (0, 0)])
    return np.ascontiguousarray(centred.reshape(-1, 2, w.shape[1]).swapaxes(1, 2)).view(np.float32)[..., 0]
