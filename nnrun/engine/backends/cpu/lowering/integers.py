"""The operators of dynamic quantisation.

In the arena, 8-bit tensors are float32 that hold whole numbers, so that quantising fuses like any other arithmetic.
"""

import numpy as np

from nnrun.engine.backends.cpu.lowering.elementwise import apply, dense_along, share_of
from nnrun.engine.backends.cpu.lowering.matrices import narrow_product
from nnrun.engine.backends.cpu.lowering.movement import reshaped
from nnrun.engine.backends.cpu.lowering.narrow import Matrices, integer_narrowing, zero_point_of
from nnrun.engine.plan.memory import ceil_div
from nnrun.engine.planning.builder import Draft
from nnrun.engine.planning.expressions import number_or_value, quantized
from nnrun.engine.planning.fusion import Fusion
from nnrun.graph import Array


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
    zero = zero_point_of(draft, x, number_or_value(draft, x_zero) or 0)
    if zero is None:
        return None
    scale = reshaped(draft, draft.view(fusion.scale), (draft.type(fusion.scale).size,))
    scale = dense_along(draft, scale.broadcast(draft.shape(w)[1:]), 0)
    narrowing = integer_narrowing(draft, Matrices((w, w_zero) if w_zero else (w,), _centred, "centred"), zero, scale)
    offset = zero_point_of(draft, x, 0)
    return narrow_product(draft, fusion, dense_along(draft, draft.view(x), -1), narrowing._replace(offset=offset))


def _centred(w: Array, zero_point: Array | int = 0) -> Array:
    return (w.astype(np.int16) - np.ravel(zero_point).astype(np.int16))[None, None]
