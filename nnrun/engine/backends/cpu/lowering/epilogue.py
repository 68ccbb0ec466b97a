"""Turning an epilogue into the arguments that the convolution and matrix kernels share."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nnrun.engine.backends.cpu.lowering.elementwise import dense_along
from nnrun.engine.plan.steps import Kernel
from nnrun.engine.plan.views import FLOAT, View
from nnrun.engine.planning.builder import Draft
from nnrun.engine.planning.expressions import Expression
from nnrun.engine.planning.fusion import CHANNEL_AXIS, Fusion
from nnrun.graph import Value

NO_EPILOGUE = (-math.inf, math.inf, 0)
#: Per-channel constants are followed by this many spare floats, so that a kernel may load whole vectors.
SPARE = 64


@dataclass
class Finish:
    """What a kernel does with its sums. `kernels.epilogue` explains the last part."""

    bias: View
    residual: View | None = None
    epilogue: tuple[Any, ...] = NO_EPILOGUE


def finish_of(draft: Draft, fusion: Fusion, channels: int) -> Finish:
    is_biased = fusion.first.op.startswith("Conv") and len(fusion.first.inputs) > 2
    finish = Finish(per_channel(draft, fusion.first.inputs[2] if is_biased else fusion.bias or 0, channels))
    if fusion.residual:
        finish.residual = dense_along(draft, draft.view(fusion.residual), CHANNEL_AXIS[fusion.first.op])
    match fusion.activation:
        case ("clip", _, float() | int() as low, float() | int() as high):
            finish.epilogue = (float(low), float(high), 0)
        case ("round_to_step", ("clip", _, low, high), step):
            steps = per_channel(draft, step, channels)
            finish.epilogue = (low, high, Kernel("functions.round_to_step"), steps, steps, 0)
        case (function, _, *parameters):
            operands = [per_channel(draft, x, channels) for x in [*parameters, 0, 0][:2]]
            step = FLOAT if any(isinstance(x, Value) for x in parameters) else 0
            finish.epilogue = (-math.inf, math.inf, Kernel(f"functions.{function}"), *operands, step)
    return finish


def per_channel(draft: Draft, operand: Expression, channels: int) -> View:
    """A number or a constant, as one float for each channel. It repeats if they are those of several pixels."""
    if not isinstance(operand, Value):
        return draft.numbers(operand, 1 << (channels + SPARE).bit_length())  # few sizes, however many shapes are run
    return draft.packed(
        ("per channel", channels), [operand], lambda array: np.pad(np.resize(array, channels), (0, SPARE))
    )
