"""Elementwise chains, and copies between layouts, which are chains of no functions."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from nnrun.engine.plan.memory import ceil_div, rounded_up
from nnrun.engine.plan.steps import Kernel
from nnrun.engine.plan.views import FLOAT, Ints, View, ending_with, loop_nest, merged_axes
from nnrun.engine.planning.builder import PlanBuilder
from nnrun.engine.planning.expressions import Expression, expression
from nnrun.engine.planning.fusion import Fusion
from nnrun.graph import Value

#: As many as fit a thread's scratch memory, when blocks are at their longest.
MAX_REGISTERS = 56
#: Floats in a register: several fit the first-level cache.
BLOCK = 1024
#: Floats in a cache line.
STRIP = 16
#: A task with fewer operations than this costs more to hand over than to do.
MIN_TASK = 8192


def share_of(count: int, work_each: int, threads: int) -> int:
    """How many of `count` items to give each task: a few tasks per thread, so that a slow one can be helped."""
    tasks = min(threads * 4 if threads > 1 else 1, max(count * work_each // MIN_TASK, 1))
    return ceil_div(count, tasks)


def pointwise(builder: PlanBuilder, fusion: Fusion) -> str | None:
    computed = {node.outputs[0]: expression(builder, node) for node in fusion.nodes}
    if None in computed.values() or sum(len(node.inputs) for node in fusion.nodes) > MAX_REGISTERS:
        return None
    return apply(builder, computed)


def apply(builder: PlanBuilder, computed: dict[Value, Expression]) -> str | None:
    """Compute the last of these values. The others are only steps towards it."""
    leaves = {_key(leaf): leaf for item in computed.values() for leaf in _leaves(item) if leaf not in computed}
    # The inputs have the first registers, and each instruction gets the next for its result.
    registers: dict[Hashable, int] = {key: index for index, key in enumerate(leaves)}
    instructions: dict[tuple, int] = {}

    def register_of(item: Expression) -> int:
        if not isinstance(item, tuple):
            return registers[_key(item)]
        instruction = item[0], *map(register_of, item[1:])
        return instructions.setdefault(instruction, len(leaves) + len(instructions))

    for result, item in computed.items():
        registers[result] = register_of(item)
    if len(leaves) + len(instructions) > MAX_REGISTERS:
        return None

    inputs = [builder.view(leaf) if isinstance(leaf, Value) else builder.numbers(leaf) for leaf in leaves.values()]
    shape = builder.shape(result)
    # The result takes the layout of the largest input, so that both are walked in the order of their memory.
    leader = max(inputs, key=lambda view: (view.size, view.buffer.contents is None))
    out = builder.output(result, leader.order if leader.shape == shape else None)
    # Every instruction names three registers, even if its function reads fewer.
    program = [(Kernel(f"functions.{function}"), *(operands * 3)[:3]) for function, *operands in instructions]
    order = out.order
    _call(builder, [view.broadcast(shape).transposed(order) for view in inputs], program, out.transposed(order))
    return "pointwise"


def _leaves(item: Expression) -> list[Expression]:
    return [leaf for operand in item[1:] for leaf in _leaves(operand)] if isinstance(item, tuple) else [item]


def _key(leaf: Expression) -> Hashable:
    """Numbers go by their bits, since 0.0 and -0.0 compare equal."""
    return leaf if isinstance(leaf, Value) else float(leaf).hex()


class _Axis(NamedTuple):
    """Of a copy: its size, and its stride on either side."""

    size: int
    target: int
    source: int


def copy(builder: PlanBuilder, source: View, target: View) -> View:
    """Gives the target, to whose shape the source is broadcast."""
    order = target.order
    into, out_of = target.transposed(order), source.broadcast(target.shape).transposed(order)
    axes = [_Axis(*axis) for axis in merged_axes(into.shape, into.strides, out_of.strides)] or [_Axis(1, 0, 0)]
    written, *outer = axes
    read = next((axis for axis in outer if axis.source == FLOAT and axis.size >= STRIP), None)
    if read is None:
        _walk(builder, source, target, axes)
        return target

    # The two sides have different innermost axes, so go strip by strip, and use up each cache line before it is
    # evicted. The strips are cut from the target's axis, unless that is short, like a picture's channels.
    if written.size < 8:
        cut, across, strip = read, written, BLOCK
    else:
        cut, across, strip = written, read, written.size if written.size < 4 * STRIP else STRIP
    others = [axis for axis in outer if axis is not read]
    count, rest = divmod(cut.size, strip)
    strips = _Axis(count, strip * cut.target, strip * cut.source)
    if count:
        _walk(builder, source, target, [cut._replace(size=strip), across, strips, *others])
    if rest:
        ends = source.moved(count * strips.source), target.moved(count * strips.target)
        _walk(builder, *ends, [cut._replace(size=rest), across, *others])
    return target


def _walk(builder: PlanBuilder, source: View, target: View, axes: list[_Axis]) -> None:
    """Copy along these axes, which are listed from the innermost."""
    shape, into, out_of = zip(*reversed(axes))
    source, target = View(source.buffer, source.offset, shape, out_of), View(target.buffer, target.offset, shape, into)
    _call(builder, [source], [], target)


def dense_along(builder: PlanBuilder, view: View, axis: int) -> View:
    """The tensor with no gaps along this axis, copied if need be."""
    if view.is_dense_along(axis):
        return view
    return copy(builder, view, builder.temporary(view.shape, ending_with(axis, len(view.shape))))


def fill_around(builder: PlanBuilder, frame: View, shape: Ints, before: Sequence[int], fill: float = 0) -> View:
    """Fill all of `frame` but the part of this shape that starts `before` cells in. Gives that part."""
    for axis in frame.order:
        start, end = before[axis], before[axis] + shape[axis]
        for first, count in (0, start), (end, frame.shape[axis] - end):
            if count:
                copy(builder, builder.numbers(fill), frame.sliced(axis, first, count))
        frame = frame.sliced(axis, start, shape[axis])
    return frame


def _call(builder: PlanBuilder, inputs: list[View], program: list[tuple], out: View) -> None:
    """The views have one shape, with the axes in the order in which to walk them."""
    views = [*inputs, out]
    nests = [loop_nest(view.shape, view.strides) for view in views]
    block = _block(min((size for _, _, size, stride, *_ in nests if stride in (0, FLOAT)), default=BLOCK))
    work = 1 + len(program)
    share = rounded_up(share_of(out.size, work, builder.threads), block)
    builder.call(
        "pointwise.pointwise",
        tasks=ceil_div(out.size, share),
        flops=out.size * work * 8,
        tensors=tuple(word for pair in zip(views, nests) for word in pair),
        inputs=len(inputs),
        program=tuple(word for instruction in program for word in instruction),
        instructions=len(program),
        size=out.size,
        block=block,
        share=share,
    )


def _block(run: int) -> int:
    """Elements to take at a time, given the operands' shortest run. A block within a run needs no gathering."""
    if run < 64:  # too short for that, but whole runs are the quickest to gather
        return run * (BLOCK // run)
    return run if run <= 2 * BLOCK else BLOCK
