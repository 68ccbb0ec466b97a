"""Routines: each plans the kernel calls for a group of nodes, or declines by returning None before it plans any."""

from collections.abc import Callable

from nnrun.engine.backends.cpu.lowering import (
    attention,
    elementwise,
    integers,
    matrices,
    movement,
    pooling,
    resizing,
    rows,
)
from nnrun.engine.backends.cpu.lowering.conv import convolution, pixel_packing, separable, winograd, winograd_1d
from nnrun.engine.planning.builder import PlanBuilder
from nnrun.engine.planning.expressions import EXPRESSIONS
from nnrun.engine.planning.fusion import Attention, Fusion, Separable
from nnrun.graph import Node

#: Gives a description of what it planned.
Routine = Callable[[PlanBuilder, Fusion], str | None]

#: By the operator of a group's first node, in order of preference.
ROUTINES: dict[str, list[Routine]] = {
    **{op: [elementwise.pointwise] for op in EXPRESSIONS},
    "Conv": [convolution.depthwise, winograd.winograd, winograd_1d.winograd_1d, pixel_packing.thin, convolution.direct],
    "ConvTranspose": [pixel_packing.transposed],
    "MatMul": [matrices.matmul],
    **{op: [pooling.pool] for op in ("AveragePool", "MaxPool")},
    **{op: [pooling.reduce_across, rows.mean] for op in pooling.REDUCTIONS},
    "Softmax": [rows.softmax],
    **{op: [rows.layer_norm] for op in ("LayerNormalization", "RMSNormalization")},
    **{op: [movement.reshape] for op in ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")},
    **{op: [movement.select] for op in ("Slice", "Split")},
    "DynamicQuantizeLinear": [integers.dynamic_quantize],
    "MatMulInteger": [integers.integer_matmul],
    "Resize": [resizing.resize],
    "DepthToSpace": [movement.depth_to_space],
    "Tile": [movement.tile],
    "Concat": [movement.concat],
    "Expand": [movement.expand],
    "Pad": [movement.pad],
    "Transpose": [movement.transpose],
}
COMPOSITES: dict[type[Fusion], Routine] = {Attention: attention.attend, Separable: separable.separable}
#: The routines of these operators check element types themselves. All others get only float32.
MIXED_TYPES = {*EXPRESSIONS, "DynamicQuantizeLinear", "MatMulInteger"}


def plan_natively(builder: PlanBuilder, fusion: Fusion) -> str | None:
    first = fusion.first
    if first.op not in ROUTINES:
        return None
    if first.op not in MIXED_TYPES and not builder.is_static_f32(first.inputs[0], *fusion.nodes[-1].outputs):
        return None
    routines = ROUTINES[first.op] if type(fusion) is Fusion else [COMPOSITES[type(fusion)]]
    for routine in routines:
        if description := routine(builder, fusion):
            return description
    return None


def routine_name(routine: Routine) -> str:
    """As `nnrun.routines` gives it. Programs rely on these, so a file that is renamed keeps its routines' names."""
    family = routine.__module__.rpartition(".")[2]
    return f"{ {'pixel_packing': 'runs'}.get(family, family) }.{routine.__name__}"
