"""Convolutions that are rearranged into plain ones: transposed ones, and those with too few filters to fill a vector.

Channels-last, a run of neighbouring pixels is one pixel with more channels. Its filters are the convolution's, each at
its own place in a wider window, with zeros around it.
"""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnrun.engine.backends.cpu.lowering.conv.convolution import (
    by_group,
    convolve,
    filter_narrowing,
    geometry,
    with_margins,
)
from nnrun.engine.backends.cpu.lowering.epilogue import Finish, finish_of
from nnrun.engine.plan.memory import ceil_div
from nnrun.engine.plan.views import FLOAT, Ints, View, ending_with
from nnrun.engine.planning.builder import Draft
from nnrun.engine.planning.fusion import Fusion
from nnrun.engine.planning.placement import margins_of
from nnrun.graph import Array, format_shape
from nnrun.ops.nn.windows import Window

#: Longer runs save little more, and their weights keep growing.
MAX_RUN = 8
#: The fewest pixels that repay the larger weights.
MIN_PIXELS = 1024


class Runs(NamedTuple):
    """Along one axis: the windows of a plain convolution from `first_input` on, and where its results go."""

    first_input: int
    window: Window
    first_output: int
    output_step: int
    #: For each output of a run and each input of its window, the kernel's cell. One beyond the kernel stands for zero.
    cells: tuple[Ints, ...]


def thin(draft: Draft, fusion: Fusion) -> str | None:
    node, axes, shape = fusion.first, geometry(draft, fusion.first), draft.shape(fusion.result)
    if axes is None or node.attributes["group"] > 1 or axes[-1].dilation > 1 or axes[-1].kernel <= axes[-1].stride:
        return None
    *outer, across = axes
    length = min(draft.tile.lanes // shape[1], MAX_RUN, across.count)
    if length < 2 or filter_narrowing(draft, fusion):
        return None
    answers = ("yes", "no") if math.prod(shape) >= MIN_PIXELS * shape[1] else ("no", "yes")
    if draft.choose(f"runs for {format_shape(draft.shape(fusion.input))} to {shape[1]}", *answers) == "no":
        return None
    source = with_margins(draft, fusion.input, margins_of(axes))
    y, finish, length = _output(draft, fusion, length)
    whole = [_sliding(axis, 0, 1, axis.count) for axis in outer]
    _convolve(draft, fusion, source, y, finish, [*whole, _sliding(across, 0, length, across.count // length)])
    if across.count % length:  # the last run overlaps the one before it
        _convolve(draft, fusion, source, y, finish, [*whole, _sliding(across, across.count - length, length, 1)])
    return f"thin {draft.tile}"


def transposed(draft: Draft, fusion: Fusion) -> str | None:
    """Outputs that are a stride apart meet the same cells of the kernel, so each such phase is a plain convolution.

    The windows are those of the convolution that this one undoes: `size` is the output's, and `count` the input's.
    """
    axes, filters = geometry(draft, fusion.first), draft.shape(fusion.result)[1]
    if axes is None or any(axis.dilation > 1 or axis.kernel < axis.stride for axis in axes):
        return None
    margins = [((a.kernel - 1) // a.stride, (a.size - 1 + a.before) // a.stride + 1 - a.count) for a in axes]
    source = with_margins(draft, fusion.input, margins)
    is_thin = fusion.first.attributes["group"] == 1 and 2 * filters <= draft.tile.lanes
    y, finish, length = _output(draft, fusion, axes[-1].stride if is_thin else 1)
    phases = [_phases(axis, 1) for axis in axes[:-1]]
    for runs in itertools.product(*phases, _phases(axes[-1], length)):
        _convolve(draft, fusion, source, y, finish, runs)
    return f"transposed {draft.tile}"


def _output(draft: Draft, fusion: Fusion, length: int) -> tuple[View, Finish, int]:
    """The last is the length of a run: as wanted, or 1 where pixels have gaps between them."""
    shape = draft.shape(fusion.result)
    finish = finish_of(draft, fusion, shape[1] * length)
    y = draft.output(fusion.result, ending_with(1, len(shape)))
    return y, finish, length if all(v.strides[-1] == shape[1] * FLOAT for v in (y, finish.residual or y)) else 1


def _sliding(axis: Window, first: int, length: int, count: int) -> Runs:
    width = (length - 1) * axis.stride + axis.kernel
    cells = np.arange(width) - np.arange(length)[:, None] * axis.stride
    window = replace(axis, kernel=width, stride=length * axis.stride, count=count)
    return Runs(first * axis.stride, window, first, length, _within(cells, axis.kernel))


def _phases(axis: Window, length: int) -> list[Runs]:
    """Each by itself if `length` is 1. If it is the stride, all as one run, and then what is left at the end."""
    if length == 1:
        parts = [(first, 1, ceil_div(axis.size - first, axis.stride)) for first in range(min(axis.stride, axis.size))]
    else:
        count, rest = divmod(axis.size, length)
        parts = [(0, length, count), (count * length, rest, 1)]
    return [_phase(axis, *part) for part in parts if part[1] and part[2]]


def _phase(axis: Window, first: int, length: int, count: int) -> Runs:
    outputs = np.arange(first, first + length) + axis.before
    oldest, newest = ceil_div(first + axis.before - axis.kernel + 1, axis.stride), int(outputs[-1]) // axis.stride
    cells = outputs[:, None] - np.arange(oldest, newest + 1) * axis.stride
    window = replace(axis, kernel=newest + 1 - oldest, stride=1, count=count)
    margin = (axis.kernel - 1) // axis.stride
    return Runs(margin + oldest, window, first, axis.stride, _within(cells, axis.kernel))


def _within(cells: Array, kernel: int) -> tuple[Ints, ...]:
    return tuple(map(tuple, np.where((cells >= 0) & (cells < kernel), cells, kernel).tolist()))


def _convolve(draft: Draft, fusion: Fusion, x: View, y: View, finish: Finish, axes: Sequence[Runs]) -> None:
    def in_runs(view: View) -> View:
        for axis, runs in enumerate(axes, 2):
            view = view.sliced(axis, runs.first_output, runs.window.count, runs.output_step)
        return view._replace(shape=(view.shape[0], view.shape[1] * len(axes[-1].cells), *view.shape[2:]))

    for axis, runs in enumerate(axes, 2):
        x = x.sliced(axis, runs.first_input, runs.window.reach)
    groups = fusion.first.attributes["group"]
    how = fusion.first.op == "ConvTranspose", tuple(runs.cells for runs in axes), groups, draft.tile.width
    weights = draft.packed(("runs", *how), fusion.first.operands[1:2], functools.partial(_panels, *how))
    finish = replace(finish, residual=finish.residual and in_runs(finish.residual))
    convolve(draft, x, weights, in_runs(y), finish, groups, [runs.window for runs in axes])


def _panels(is_transposed: bool, cells: Sequence[tuple[Ints, ...]], groups: int, width: int, w: Array) -> Array:
    if is_transposed:
        w = w.reshape(groups, -1, *w.shape[1:]).swapaxes(1, 2).reshape(groups * w.shape[1], -1, *w.shape[2:])
    for axis, (only,) in enumerate(cells[:-1], 2):
        w = w.take(only, axis)
    w = np.pad(w, [(0, 0)] * (w.ndim - 1) + [(0, 1)])
    return by_group(np.concatenate([w.take(output, -1) for output in cells[-1]]), groups, width)
