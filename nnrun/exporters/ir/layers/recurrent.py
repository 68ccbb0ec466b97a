"""RNN, GRU and LSTM. IR puts the batch first, needs every input, and adds the two biases in advance."""

from typing import Any

import numpy as np

from nnrun.exporters.ir.table import Translator, require, translates
from nnrun.graph import Dim, TensorType, Value
from nnrun.transforms.decompose.pieces import dtype_of, extent

ACTIVATIONS = {"RNN": ("tanh",), "GRU": ("sigmoid", "tanh"), "LSTM": ("sigmoid", "tanh", "tanh")}
#: Where IR's forget, input, cell and output gates lie among ONNX's.
LSTM_GATES = [2, 0, 3, 1]


@translates("RNN", "GRU", "LSTM")
def sequence(
    g: Translator,
    x: Value,
    w: Value,
    r: Value,
    bias: Any = None,
    lengths: Any = None,
    hidden: Any = None,
    cell: Any = None,
    *,
    activations: tuple[str, ...] | None,
    clip: float | None,
    direction: str,
    hidden_size: int | None,
    layout: int,
    linear_before_reset: int = 0,
) -> list[Value]:
    op, size, directions = g.node.op, int(hidden_size or r.tensor.shape[2]), 2 if direction == "bidirectional" else 1

    def batch_first(value: Value) -> Value:
        return value if layout else g.Transpose(value, perm=(1, 0, 2))

    x = batch_first(x)
    batch = g.Shape(x, end=1)
    zeros = g.Expand(g.like(x, 0), g.Concat(batch, [directions, size], axis=0))
    states = [zeros if state is None else batch_first(state) for state in (hidden, cell)[: 1 + (op == "LSTM")]]
    whole = lengths is None
    lengths = g.Expand(extent(g, x, 1), batch) if whole else lengths
    bias = g.like(x, np.zeros((directions, 2 * w.tensor.shape[1]))) if bias is None else bias
    weights = [w, r, _added_biases(g, bias, size, linear_before_reset)]
    if op == "LSTM":
        weights = [g.Gather(part, np.arange(4 * size).reshape(4, size)[LSTM_GATES].ravel(), axis=1) for part in weights]

    data: dict[str, Any] = {"hidden_size": size, "direction": direction, "clip": clip or 0.0}
    data |= {"activations": _activations(op, activations, directions), "activations_alpha": (), "activations_beta": ()}
    data |= {"linear_before_reset": bool(linear_before_reset)} if op == "GRU" else {}
    count, steps = x.tensor.dims[:2] if x.tensor.dims else (Dim(), Dim())
    shapes = [(count, directions, steps, size), *[(count, directions, size)] * len(states)]
    gives = [TensorType(dtype_of(x), shape) for shape in shapes]
    y, *last = g.layer(f"{op}Sequence-5", x, *states, lengths, *weights, gives=gives, **data)
    if g.version == 10 and direction == "forward" and whole:
        last[0] = g.Gather(y, -1, axis=2)  # the same, but OpenVINO 2021.4 fails if nothing reads the first output
    return [g.Transpose(y, perm=(0, 2, 1, 3) if layout else (2, 1, 0, 3)), *map(batch_first, last)]


def _added_biases(g: Translator, bias: Value, size: int, linear_before_reset: int) -> Value:
    if not linear_before_reset:
        return g.Add(*g.Split(bias, axis=1, num_outputs=2, outputs=2))
    gates, candidate, recurrent_gates, recurrent_candidate = g.Split(bias, [2 * size, size] * 2, axis=1, outputs=4)
    return g.Concat(g.Add(gates, recurrent_gates), candidate, recurrent_candidate, axis=1)


def _activations(op: str, stated: tuple[str, ...] | None, directions: int) -> tuple[str, ...]:
    count = len(ACTIVATIONS[op])
    names = tuple(name.lower() for name in stated or ACTIVATIONS[op] * directions)[: count * directions]
    require(names == names[:count] * directions, "IR has the same activations for both directions")
    require({*names} <= {"relu", "sigmoid", "tanh"}, "IR has only Relu, Sigmoid and Tanh as activations")
    return names[:count]
