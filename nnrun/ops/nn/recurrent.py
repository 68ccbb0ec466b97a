"""RNN, GRU and LSTM: one loop over directions and time, around three kinds of cell."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array, Cost, Shape, TensorType
from nnrun.graph.errors import RunError
from nnrun.ops.core.operands import equal_shapes, require_choice, unknown_sizes
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import in_float32, require

Floats = tuple[float, ...]
Activation = Callable[[Array], Array]

#: Each function, and the defaults of the alpha and beta that it takes.
ACTIVATIONS: dict[str, tuple[Callable[..., Array], Floats]] = {
    "relu": (lambda x: np.maximum(x, 0), ()),
    "tanh": (np.tanh, ()),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), ()),
    "softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "softplus": (lambda x: np.logaddexp(x, 0), ()),
    "leakyrelu": (lambda alpha, x: np.where(x < 0, alpha * x, x), (0.01,)),
    "thresholdedrelu": (lambda alpha, x: np.where(x > alpha, x, 0), (1.0,)),
    "elu": (lambda alpha, x: np.where(x < 0, alpha * np.expm1(x), x), (1.0,)),
    "affine": (lambda alpha, beta, x: alpha * x + beta, (1.0, 0.0)),
    "scaledtanh": (lambda alpha, beta, x: alpha * np.tanh(beta * x), (1.0, 1.0)),
    "hardsigmoid": (lambda alpha, beta, x: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
}
#: Whether each direction runs backwards.
DIRECTIONS = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}


class _Cell(NamedTuple):
    """What one direction applies at each step."""

    direction: int
    #: Transposed, so that they multiply the hidden state from the right.
    weights: Array
    bias: Array
    activations: list[Activation]
    clip: float | None

    def activate(self, which: int, x: Array) -> Array:
        return self.activations[which](np.clip(x, -self.clip, self.clip) if self.clip else x)


def _activations(names: Sequence[str], alphas: Floats | None, betas: Floats | None) -> list[Activation]:
    """The alphas and betas go, in order, to the functions that take one."""
    supplies = iter(alphas or ()), iter(betas or ())
    return [partial(f, *map(next, supplies, defaults)) for f, defaults in (ACTIVATIONS[n.lower()] for n in names)]


def _recur(
    step: Callable[..., tuple[Array, ...]],
    operands: tuple[Any, ...],
    initial: list[Array | None],
    activations: list[Activation],
    direction: str,
    layout: int,
    clip: float | None,
) -> tuple[Array, ...]:
    """Run `step(cell, projected input, *states)`, which gives the next states, the hidden one first."""
    x, w, r, bias, lengths = operands
    x = x.swapaxes(0, 1) if layout else x
    (steps, batch, width), (directions, gates, hidden) = x.shape, r.shape
    lengths = np.full(batch, steps) if lengths is None else lengths
    if ((lengths < 0) | (lengths > steps)).any():
        raise RunError(f"sequence lengths must lie between 0 and {steps}")
    bias = np.zeros((directions, 2 * gates), x.dtype) if bias is None else bias
    zeros = np.zeros((directions, batch, hidden), x.dtype)
    states = np.stack([zeros if state is None else state.swapaxes(0, 1) if layout else state for state in initial])
    y = np.zeros((steps, directions, batch, hidden), x.dtype)
    each = len(activations) // directions
    for d, backwards in enumerate(DIRECTIONS[direction]):
        cell = _Cell(d, r[d].T, bias[d, gates:], activations[d * each : (d + 1) * each], clip)
        projected = (x.reshape(steps * batch, width) @ w[d].T + bias[d, :gates]).reshape(steps, batch, gates)
        for t in reversed(range(steps)) if backwards else range(steps):
            running = (t < lengths)[:, None]
            np.copyto(states[:, d], step(cell, projected[t], *states[:, d]), where=running)
            np.copyto(y[t, d], states[0, d], where=running)
    return (y.transpose(2, 0, 1, 3), *states.swapaxes(1, 2)) if layout else (y, *states)


def recurrent_shapes(
    gates: int,
    x: TensorType,
    w: TensorType,
    r: TensorType,
    *optional: TensorType | None,
    activations: tuple[str, ...] | None,
    direction: str,
    hidden_size: int | None,
    layout: int,
    **_: Any,
) -> list[Shape]:
    require_choice(direction, DIRECTIONS, "direction")
    x = x if x.dims is not None else TensorType(x.dtype, unknown_sizes(3))
    require(x.ndim == 3, "the input must have rank 3")
    for name in activations or ():
        require(name.lower() in ACTIVATIONS, f"there is no activation named {name!r}")
    steps, batch = x.shape[1::-1] if layout else x.shape[:2]
    directions, hidden = len(DIRECTIONS[direction]), hidden_size or r.shape[-1]
    state = (batch, directions, hidden) if layout else (directions, batch, hidden)
    expected = {
        "W": (directions, gates * hidden, x.shape[2]),
        "R": (directions, gates * hidden, hidden),
        "B": (directions, 2 * gates * hidden),
        "sequence_lens": (batch,),
        "initial_h": state,
        "initial_c": state,
        "P": (directions, 3 * hidden),
    }
    for (name, shape), given in zip(expected.items(), (w, r, *optional)):
        if given is not None and given.dims is not None:
            equal_shapes(given.dims, shape, f"the shape of {name} and the one that it needs")
    return [(batch, steps, directions, hidden) if layout else (steps, *state), state, state]


def recurrent_cost(y: TensorType, x: TensorType, w: TensorType, r: TensorType, *_: Any, **__: Any) -> Cost:
    tokens = x.shape[0] * x.shape[1]
    return Cost(tokens * (w.size + r.size), 2 * tokens * r.shape[0] * r.shape[1])


@operator(shape=partial(recurrent_shapes, 1), cost=recurrent_cost)
@in_float32
def RNN(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    activations: tuple[str, ...] = ("Tanh", "Tanh"),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> tuple[Array, ...]:
    def step(cell: _Cell, projected: Array, h: Array) -> tuple[Array]:
        return (cell.activate(0, projected + h @ cell.weights + cell.bias),)

    functions = _activations(activations or ["Tanh"] * len(w), activation_alpha, activation_beta)
    return _recur(step, (x, w, r, bias, lengths), [initial_h], functions, direction, layout, clip)


@operator(shape=partial(recurrent_shapes, 3), cost=recurrent_cost)
@in_float32
def GRU(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    activations: tuple[str, ...] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> tuple[Array, ...]:
    gates, candidate = slice(2 * r.shape[2]), slice(2 * r.shape[2], None)

    def step(cell: _Cell, projected: Array, h: Array) -> tuple[Array]:
        def recurrent(state: Array, part: slice) -> Array:
            return state @ cell.weights[:, part] + cell.bias[part]

        update, reset = np.hsplit(cell.activate(0, projected[:, gates] + recurrent(h, gates)), 2)
        recalled = reset * recurrent(h, candidate) if linear_before_reset else recurrent(reset * h, candidate)
        return ((1 - update) * cell.activate(1, projected[:, candidate] + recalled) + update * h,)

    functions = _activations(activations or ["Sigmoid", "Tanh"] * len(w), activation_alpha, activation_beta)
    return _recur(step, (x, w, r, bias, lengths), [initial_h], functions, direction, layout, clip)


@operator(shape=partial(recurrent_shapes, 4), cost=recurrent_cost)
@in_float32
def LSTM(
    x: Array,
    w: Array,
    r: Array,
    bias: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    activation_alpha: Floats | None = None,
    activation_beta: Floats | None = None,
    activations: tuple[str, ...] | None = None,
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> tuple[Array, ...]:
    hidden = r.shape[2]

    def step(cell: _Cell, projected: Array, h: Array, c: Array) -> tuple[Array, Array]:
        sums = (projected + h @ cell.weights + cell.bias).reshape(len(h), 4, hidden)

        def gate(index: int, seen: Array) -> Array:
            peek = 0 if peepholes is None else peepholes[cell.direction].reshape(3, hidden)[index] * seen
            return cell.activate(0, sums[:, index] + peek)

        admitted = gate(0, c)  # the order is input, output, forget, candidate
        c = (1 - admitted if input_forget else gate(2, c)) * c + admitted * cell.activate(1, sums[:, 3])
        return gate(1, c) * cell.activations[2](c), c

    functions = _activations(activations or ["Sigmoid", "Tanh", "Tanh"] * len(w), activation_alpha, activation_beta)
    return _recur(step, (x, w, r, bias, lengths), [initial_h, initial_c], functions, direction, layout, clip)
