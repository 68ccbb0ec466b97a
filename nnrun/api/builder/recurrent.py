"""LSTM layers."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal

import numpy as np

from nnrun.api.builder.core import Core, layer
from nnrun.api.builder.graph_builder import GraphBuilder, Operand, Tensor
from nnrun.graph import Dim, TensorType

#: A scale and a zero point.
Quantization = tuple[float, int]
ACTIVATIONS: dict[str, Callable[[GraphBuilder, Tensor], Tensor]] = {
    "tanh": lambda g, x: g.Tanh(x),
    "sigmoid": lambda g, x: g.Sigmoid(x),
    "relu": lambda g, x: g.Relu(x),
    "relu6": lambda g, x: g.Clip(x, 0.0, 6.0),
    "none": lambda g, x: x,
}
NORM_EPSILON = 1e-8


@dataclass(frozen=True, eq=False)
class LstmCell:
    """An LSTM's weights. Their first axis runs over the gates: input, forget, candidate, output.

    Leave the input gate out of all of them to couple it to the forget gate: input = 1 - forget.
    """

    #: gates x units x inputs, and gates x units x outputs.
    weights: Operand
    recurrent_weights: Operand
    #: gates x units.
    bias: Operand | None = None
    _: KW_ONLY
    #: (gates - 1) x units: the candidate has none.
    peepholes: Operand | None = None
    #: gates x units. Each gate is normalised over its units and scaled by these, before its bias is added.
    layer_norm: Operand | None = None
    #: outputs x units, and outputs. Without a projection there are as many outputs as units.
    projection: Operand | None = None
    projection_bias: Operand | None = None
    #: Bounds on the size of the cell state and of the projection. 0 is no bound.
    state_clip: float = 0
    projection_clip: float = 0
    #: Of the candidate and of the cell state.
    activation: Literal["tanh", "sigmoid", "relu", "relu6", "none"] = "tanh"


class Recurrent(Core):
    """`hidden` is the previous output, and `state` the cell state. Both start at zero unless they are given."""

    @layer
    def lstm(
        self, x: Tensor, cell: LstmCell, hidden: Operand | None = None, state: Operand | None = None, *, name: str = ""
    ) -> tuple[Tensor, Tensor]:
        """One step for a batch x inputs. Gives the new hidden and cell states."""
        return self._one_step(x, cell, hidden, state)

    @layer
    def sequence_lstm(
        self,
        x: Tensor,
        cell: LstmCell,
        hidden: Operand | None = None,
        state: Operand | None = None,
        *,
        time_major: bool = False,
        name: str = "",
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Over batch x time x inputs. Gives every step's output, and the last hidden and cell states."""
        g, time = self._g, 0 if time_major else 1
        g.require(x.ndim == 3, "the input must have a batch, a time and a feature axis")
        cell = _checked(g, cell, x)
        start = _initial(g, cell, x, 1 - time, hidden, state)
        x = x if time_major else g.Transpose(x, perm=(1, 0, 2))
        outputs, *last = (_run_operator if _is_plain(cell) else _run_scan)(g, cell, x, *start)
        return outputs if time_major else g.Transpose(outputs, perm=(1, 0, 2)), last[0], last[1]

    @layer
    def qlstm(
        self,
        x: Tensor,
        cell: LstmCell,
        hidden: Tensor,
        state: Tensor,
        *,
        input_quantization: Quantization,
        hidden_quantization: Quantization,
        state_scale: float,
        name: str = "",
    ) -> tuple[Tensor, Tensor]:
        """One step on quantised tensors. The gates are computed in float32; `dequantize` gives the cell's weights."""
        return self._quantized_step(x, cell, hidden, state, input_quantization, hidden_quantization, state_scale)

    @layer
    def quantized_lstm(
        self, x: Tensor, cell: LstmCell, hidden: Tensor, state: Tensor, *, name: str = ""
    ) -> tuple[Tensor, Tensor]:
        """`qlstm` in fixed formats: uint8 from -1 to 1 for the input and output, int16 from -16 to 16 for the state."""
        fixed = (x.dtype, hidden.dtype, state.dtype) == (np.uint8, np.uint8, np.int16)
        self._g.require(fixed, "the input and the hidden state must be uint8, and the cell state int16")
        return self._quantized_step(x, cell, hidden, state, (2**-7, 128), (2**-7, 128), 2**-11)

    def _one_step(self, x: Tensor, cell: LstmCell, hidden: Any, state: Any) -> tuple[Tensor, Tensor]:
        self._g.require(x.ndim == 2, "the input must have a batch and a feature axis")
        cell = _checked(self._g, cell, x)
        return _step(self._g, cell, x, *_initial(self._g, cell, x, 0, hidden, state))

    def _quantized_step(
        self, x: Tensor, cell: LstmCell, hidden: Tensor, state: Tensor, of_x: Any, of_hidden: Any, state_scale: float
    ) -> tuple[Tensor, Tensor]:
        g, given = self._g, (x, hidden, state)
        steps = [
            self._steps(scale, zero, q.dtype) for q, (scale, zero) in zip(given, (of_x, of_hidden, (state_scale, 0)))
        ]
        x, hidden, state = (g.DequantizeLinear(q, *each) for q, each in zip(given, steps))
        hidden, state = self._one_step(x, cell, hidden, state)
        state = g.QuantizeLinear(state, *steps[2])
        return g.QuantizeLinear(hidden, *steps[1]), state


def _checked(g: GraphBuilder, cell: LstmCell, x: Tensor) -> Any:
    """The cell with a tensor for each of its arrays, all of the right shapes."""
    g.require_real(x)
    weights, projection = g.like(x, cell.weights, "weights"), g.like(x, cell.projection, "projection")
    g.require(weights.ndim == 3 and weights.shape[0] in (3, 4), "the weights must be 3 or 4 gates x units x inputs")
    g.require(projection is not None or cell.projection_bias is None, "a projection bias needs a projection")
    g.choose(ACTIVATIONS, cell.activation, "the activation")
    gates, units = weights.shape[:2]
    outputs = units if projection is None or not projection.ndim else projection.shape[0]
    shapes = {
        "weights": (gates, units, x.shape[-1]),
        "recurrent_weights": (gates, units, outputs),
        "bias": (gates, units),
        "peepholes": (gates - 1, units),
        "layer_norm": (gates, units),
        "projection": (outputs, units),
        "projection_bias": (outputs,),
    }
    given = vars(cell) | {"weights": weights, "projection": projection}
    tensors = {role: g.like(x, given[role], role) for role in shapes if given[role] is not None}
    for role, tensor in tensors.items():
        g.require_shape(tensor, shapes[role], role)
    return replace(cell, **tensors)


def _initial(g: GraphBuilder, cell: Any, x: Tensor, batch_axis: int, hidden: Any, state: Any) -> list[Tensor]:
    _, units, outputs = cell.recurrent_weights.shape
    tensors = []
    for role, given, size in (("hidden", hidden, outputs), ("state", state, units)):
        if given is None:
            given = g.Expand(g.like(x, 0), g.Concat(g.sizes(x, batch_axis, batch_axis + 1), [size], axis=0))
        tensors.append(g.like(x, given, role))
        g.require_shape(tensors[-1], (x.shape[batch_axis], size), role)
    return tensors


def _step(g: GraphBuilder, cell: Any, x: Tensor, hidden: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    def gate(index: int, peeked: Tensor | None = None) -> Tensor:
        """Gates are counted from the end, since the first may be missing."""
        y = g.Gemm(x, g.Gather(cell.weights, index), transB=1)
        y = g.Gemm(hidden, g.Gather(cell.recurrent_weights, index), y, transB=1)
        if cell.peepholes is not None and peeked is not None:
            y = g.Add(y, g.Mul(peeked, g.Gather(cell.peepholes, min(index + 1, -1))))
        if cell.layer_norm is not None:
            y = g.LayerNormalization(y, g.Gather(cell.layer_norm, index), epsilon=NORM_EPSILON)
        return y if cell.bias is None else g.Add(y, g.Gather(cell.bias, index))

    def clipped(y: Tensor, bound: float) -> Tensor:
        return g.Clip(y, -float(bound), float(bound)) if bound > 0 else y

    activate, forget = ACTIVATIONS[cell.activation], g.Sigmoid(gate(-3, state))
    admit = g.Sigmoid(gate(-4, state)) if cell.weights.shape[0] == 4 else g.Sub(1.0, forget)
    state = clipped(g.Add(g.Mul(forget, state), g.Mul(admit, activate(g, gate(-2)))), cell.state_clip)
    output = g.Mul(g.Sigmoid(gate(-1, state)), activate(g, state))
    if cell.projection is not None:
        output = clipped(g.Gemm(output, cell.projection, cell.projection_bias, transB=1), cell.projection_clip)
    return output, state


def _is_plain(cell: Any) -> bool:
    """Whether the LSTM operator covers it."""
    extras = (cell.peepholes, cell.layer_norm, cell.projection)
    return extras == (None,) * 3 and cell.weights.shape[0] == 4 and cell.activation == "tanh" and not cell.state_clip


def _run_operator(g: GraphBuilder, cell: Any, x: Tensor, hidden: Tensor, state: Tensor) -> list[Tensor]:
    units = g.fixed(cell.weights.shape[1], "the number of units")

    def reordered(stacked: Tensor, *rest: int) -> Tensor:
        return g.Reshape(g.Gather(stacked, [0, 3, 1, 2]), [1, 4 * units, *rest])  # input, output, forget, candidate

    bias = cell.bias and g.Pad(reordered(cell.bias), [0, 0, 0, 4 * units])
    weights = reordered(cell.weights, -1), reordered(cell.recurrent_weights, -1), bias
    start = g.Unsqueeze(hidden, [0]), g.Unsqueeze(state, [0])
    outputs, hidden, state = g.LSTM(x, *weights, None, *start, hidden_size=units, outputs=3)
    hidden, state = g.Squeeze(hidden, [0]), g.Squeeze(state, [0])
    return [g.Squeeze(outputs, [1]), hidden, state]


def _run_scan(g: GraphBuilder, cell: Any, x: Tensor, hidden: Tensor, state: Tensor) -> list[Tensor]:
    def body(hidden: Tensor, state: Tensor, row: Tensor) -> list[Tensor]:
        hidden, state = _step(g, cell, row, hidden, state)
        return [hidden, state, hidden]

    batch = Dim()
    inputs = [TensorType(x.dtype, (batch, each.shape[-1])) for each in (hidden, state, x)]
    (graph,), captures = g.bodies(body, inputs=inputs)
    *last, outputs = g.Scan(
        hidden, state, x, *captures, body=graph, num_scan_inputs=1, captures=len(captures), outputs=3
    )
    return [outputs, *last]
