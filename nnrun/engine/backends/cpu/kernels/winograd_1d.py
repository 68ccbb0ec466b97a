"""The transforms of Winograd's method along one axis, at the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity.

A patch is 8 inputs, a dilation apart, and gives up to 6 outputs. Channels are last, and fill a vector. The
transformed patches are 8 matrices, `plane` bytes apart, with a row per patch. A task is `share` patches from `first`.

`line` is `Words`: the patches of each sequence, the dilation, the outputs of a patch, the sequence's length, the
strides of sequence and position, and the padding before it.
"""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Words, ints, quotient
from nnrun.engine.backends.cpu.jit.tiles import Tile, load, store
from nnrun.engine.backends.cpu.kernels.epilogue import activate, has_activation, put


@helper
def _list_positions(address: Address, line: Words, patch: int, count: int, outside: Address, positions: Words) -> None:
    """The addresses of a patch's first `count` positions, or `outside` for those beyond the sequence."""
    sequence, dilation = quotient(patch, line[0]), line[1]
    patch -= sequence * line[0]
    start = patch + quotient(patch, dilation) * dilation * (line[2] - 1) - line[6]
    for i in range(count):
        at = start + i * dilation
        positions[i] = address + sequence * line[4] + at * line[5] if 0 <= at < line[3] else outside


def transform_input(
    tile: Tile,
    task: int,
    scratch: Address,
    x: Address,
    line: Words,
    zeros: Address,
    matrices: Address,
    plane: int,
    pitch: int,
    channels: int,
    first: int,
    patches: int,
    share: int,
) -> None:
    v, at = tile.vector, ints(scratch)
    for patch in range(task * share, min((task + 1) * share, patches)):
        _list_positions(x, line, first + patch, 8, zeros, at)
        for whole in range(0, channels, v.lanes):
            i = min(whole, channels - v.lanes) * 4  # the last vector may overlap the one before
            a, b, c, d = load(v, at[0] + i, 0), load(v, at[1] + i, 0), load(v, at[2] + i, 0), load(v, at[3] + i, 0)
            e, f, g, h = load(v, at[4] + i, 0), load(v, at[5] + i, 0), load(v, at[6] + i, 0), load(v, at[7] + i, 0)
            out = matrices + patch * pitch + i
            store(a - g + 5.25 * (e - c), out, 0)
            _store_pair(c + g - 4.25 * e, b + f - 4.25 * d, out + plane, plane)
            _store_pair(g + 0.25 * c - 1.25 * e, 0.5 * b - 2.5 * d + 2 * f, out + 3 * plane, plane)
            _store_pair(g + 4 * c - 5 * e, 2 * b - 2.5 * d + 0.5 * f, out + 5 * plane, plane)
            store(h - b + 5.25 * (d - f), out + 7 * plane, 0)


@helper
def _store_pair(even: Tile, odd: Tile, out: Address, plane: int) -> None:
    """For a point and its negative."""
    store(even + odd, out, 0)
    store(even - odd, out + plane, 0)


@helper
def _load_pair(v: Tile, address: Address, plane: int) -> tuple:
    plus, minus = load(v, address, 0), load(v, address + plane, 0)
    return plus + minus, plus - minus


def transform_output(
    tile: Tile,
    task: int,
    scratch: Address,
    matrices: Address,
    plane: int,
    pitch: int,
    y: Address,
    line: Words,
    bias: Address,
    residual: Address,
    residual_line: Words,
    epilogue: Address,
    channels: int,
    first: int,
    patches: int,
    share: int,
) -> None:
    v, outputs, at, added = tile.vector, line[2], ints(scratch + 64), ints(scratch + 128)
    for patch in range(task * share, min((task + 1) * share, patches)):
        _list_positions(y, line, first + patch, outputs, 0, at)
        _list_positions(residual, residual_line, first + patch, outputs, 0, added)
        for whole in range(0, channels, v.lanes):
            i = min(whole, channels - v.lanes) * 4  # the last vector may overlap the one before
            source, shift = matrices + patch * pitch + i, load(v, bias + i, 0)
            # Output n is the sum over the points of each one's product times its nth power. Infinity adds to the last.
            a, p = _load_pair(v, source + plane, plane)
            b, q = _load_pair(v, source + 3 * plane, plane)
            c, r = _load_pair(v, source + 5 * plane, plane)
            a, p, far = a + shift, p + shift, load(v, source + 7 * plane, 0)
            put(load(v, source, 0) + a + b + c, at[0], residual and added[0], i, epilogue)
            put(p + 2 * q + 0.5 * r, at[1], residual and added[1], i, epilogue)
            put(a + 4 * b + 0.25 * c, at[2], residual and added[2], i, epilogue)
            put(p + 8 * q + 0.125 * r + (far if outputs == 4 else v), at[3], residual and added[3], i, epilogue)
            if outputs == 6:
                put(a + 16 * b + 0.0625 * c, at[4], residual and added[4], i, epilogue)
                put(p + 32 * q + 0.03125 * r + far, at[5], residual and added[5], i, epilogue)
        for index in range(outputs if has_activation(epilogue) else 0):
            if at[index]:
                activate(epilogue, at[index], 0, channels, scratch)
