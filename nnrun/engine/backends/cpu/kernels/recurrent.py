"""The gates of LSTM, GRU and RNN cells, for one step in time. Matrix products before and between them do the sums.

Each kernel takes `rows` sequences. `state` and `sums` have a dense row for each, and the rows of `x`, which is the
projected input, and of `y` lie as `cell` says. A sequence has ended once `time` reaches its length:
its state then stays, and its output is zero.
"""

from collections.abc import Callable
from typing import Any

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Words, floats, ints
from nnrun.engine.backends.cpu.jit.tiles import Tile, clamp, load_first, store_first
from nnrun.engine.backends.cpu.kernels.functions import sigmoid, tanh
from nnrun.engine.backends.cpu.kernels.guards import within

#: `cell` is `Words`: these, and the clip as a float32.
HIDDEN, X_STEP, Y_STEP, STEPS, CLIP = range(5)


@helper
def _gate(v: Tile, cell: Address, x: Address, sums: Address, gate: int, i: int) -> Tile:
    hidden = ints(cell)[HIDDEN]
    at = 4 * (gate * hidden + i)
    return _clipped(load_first(v, x + at, hidden - i) + load_first(v, sums + at, hidden - i), cell)


@helper
def _clipped(x: Tile, cell: Address) -> Tile:
    return clamp(x, -floats(cell)[2 * CLIP], floats(cell)[2 * CLIP])


def _stepping(advance: Any, gates: int) -> Callable[..., None]:
    """The kernel that stores what `advance` makes of a vector of the hidden state."""

    def kernel(
        tile: Tile,
        task: int,
        scratch: Address,
        x: Address,
        sums: Address,
        state: Address,
        other: Address,
        y: Address,
        lengths: Address,
        guard: Words,
        time: int,
        rows: int,
        cell: Address,
    ) -> None:
        v, hidden = tile.vector, ints(cell)[HIDDEN]
        for row in range(rows):
            is_running = time < within(ints(lengths)[row], 0, ints(cell)[STEPS] + 1, guard)
            for i in range(0, hidden, v.lanes):
                at, h = 4 * (row * hidden + i), v
                if is_running:
                    operands = cell, x + row * ints(cell)[X_STEP], sums + 4 * row * gates * hidden, i
                    h = advance(load_first(v, state + at, hidden - i), other + at, operands)
                    store_first(h, state + at, hidden - i)
                store_first(h, y + row * ints(cell)[Y_STEP] + 4 * i, hidden - i)

    return kernel


@helper
def _lstm(h: Tile, memory: Address, operands: tuple) -> Tile:
    """The gates are input, output, forget and candidate."""
    cell, x, sums, i = operands
    left, v = ints(cell)[HIDDEN] - i, h.vector
    kept = sigmoid(_gate(v, cell, x, sums, 2, i)) * load_first(v, memory, left)
    c = kept + sigmoid(_gate(v, cell, x, sums, 0, i)) * tanh(_gate(v, cell, x, sums, 3, i))
    store_first(c, memory, left)
    return sigmoid(_gate(v, cell, x, sums, 1, i)) * tanh(c)


@helper
def _blended(h: Tile, recalled: Tile, operands: tuple) -> Tile:
    """A GRU's gates are update, reset and candidate."""
    cell, x, sums, i = operands
    hidden, update = ints(cell)[HIDDEN], sigmoid(_gate(h.vector, cell, x, sums, 0, i))
    candidate = tanh(_clipped(load_first(h.vector, x + 4 * (2 * hidden + i), hidden - i) + recalled, cell))
    return (1 - update) * candidate + update * h


@helper
def _gru_reset_after(h: Tile, _: Address, operands: tuple) -> Tile:
    cell, x, sums, i = operands
    hidden, reset = ints(cell)[HIDDEN], sigmoid(_gate(h.vector, cell, x, sums, 1, i))
    return _blended(h, reset * load_first(h.vector, sums + 4 * (2 * hidden + i), hidden - i), operands)


@helper
def _gru_reset_before(h: Tile, _: Address, operands: tuple) -> Tile:
    cell, _x, sums, i = operands
    hidden = ints(cell)[HIDDEN]
    return _blended(h, load_first(h.vector, sums + 4 * (2 * hidden + i), hidden - i), operands)


def reset(
    tile: Tile,
    task: int,
    scratch: Address,
    x: Address,
    sums: Address,
    state: Address,
    other: Address,
    rows: int,
    cell: Address,
) -> None:
    """The state as a GRU's reset gate lets it through, in `other`."""
    v, hidden = tile.vector, ints(cell)[HIDDEN]
    for row in range(rows):
        for i in range(0, hidden, v.lanes):
            at, gate = (
                4 * (row * hidden + i),
                _gate(v, cell, x + row * ints(cell)[X_STEP], sums + 12 * row * hidden, 1, i),
            )
            store_first(sigmoid(gate) * load_first(v, state + at, hidden - i), other + at, hidden - i)


lstm = _stepping(_lstm, gates=4)
gru_reset_after, gru_reset_before = _stepping(_gru_reset_after, gates=3), _stepping(_gru_reset_before, gates=3)
rnn = _stepping(helper(lambda h, _, x: tanh(_gate(h.vector, x[0], x[1], x[2], 0, x[3]))), gates=1)
