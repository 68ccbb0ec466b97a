"""Turning an epilogue into the arguments that the convolution and matrix kernels share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnrun.engine.cpu.routines.elementwise import dense_along
from nnrun.engine.draft import Draft
from nnrun.engine.expressions import Expression
from nnrun.engine.fusion import CHANNEL_AXIS, Epilogue, epilogue
from nnrun.engine.plan import Kernel
from nnrun.engine.views import View
from nnrun.graph import Node, Value

NO_EPILOGUE = (-math.inf, math.inf, 0, 0, 0)
#: Per-channel constants are followed by this many spare floats, so that a kernel may load whole vectors.
SPARE = 64


@dataclass
class Finish:
    bias: View
    residual: View | None = None
    epilogue: tuple[Any, ...] = NO_EPILOGUE


def finish_of(draft: Draft, nodes: list[Node], channels: int, found: Epilogue | None = None) -> Finish:
    found = found or epilogue(draft, nodes[0], lambda node: node not in nodes)
    finish = Finish(per_channel(draft, found.bias or 0, channels))
    if found.residual:
        finish.residual = dense_along(draft, draft.view(found.residual), CHANNEL_AXIS[nodes[0].op])
    match found.activation:
        case ("clip", _, float() | int() as low, float() | int() as high):
            finish.epilogue = (float(low), float(high), 0, 0, 0)
        case (function, _, *parameters):
            operands = [per_channel(draft, x, channels) for x in [*parameters, 0, 0][:2]]
            finish.epilogue = (-math.inf, math.inf, Kernel(f"functions.{function}"), *operands)
    return finish


def per_channel(draft: Draft, operand: Expression, channels: int) -> View:
    if not isinstance(operand, Value):
        return draft.numbers(operand, 1 << (channels + SPARE).bit_length())  # few sizes, however many shapes are run
    return draft.packed(
        ("per channel", channels), [operand], lambda array: np.pad(np.broadcast_to(array.ravel(), channels), (0, SPARE))
    )
