"""The rounding that quantised IR models apply to floats."""

from typing import Any

import numpy as np

from nnrun.graph import Array, Shape, TensorType
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import broadcast_shape, in_float32, require


@operator()
@in_float32
def FakeQuantize(
    x: Array, input_low: Array, input_high: Array, output_low: Array, output_high: Array, *, levels: int
) -> Array:
    """The nearest of `levels` even steps across the input range, mapped onto the output range.

    The input range may be reversed, or a single point, which makes it a threshold.
    """
    share = np.rint((x - input_low) / (input_high - input_low) * (levels - 1)) / (levels - 1)
    y = np.where(x > np.maximum(input_low, input_high), output_high, share * (output_high - output_low) + output_low)
    return np.where(x <= np.minimum(input_low, input_high), output_low, y).astype(x.dtype, copy=False)


@FakeQuantize.shape
def fake_quantize_shape(*operands: TensorType, levels: int, **_: Any) -> Shape:
    require(levels >= 2, "it needs at least 2 levels")
    return broadcast_shape(*operands)
