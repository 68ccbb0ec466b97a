"""Elementwise chains, and copies between layouts, which are chains of no functions."""

from collections.abc import Hashable, Sequence

from nnrun.engine.draft import Draft
from nnrun.engine.expressions import Expression, expression
from nnrun.engine.fusion import Fusion
from nnrun.engine.memory import rounded_up
from nnrun.engine.plan import Kernel
from nnrun.engine.views import FLOAT, Ints, View, ending_with, grid, merged_axes
from nnrun.graph import Value

#: As many as fit a thread's scratch memory, when blocks are at their longest.
MAX_REGISTERS = 56
#: Floats in a register: several fit the first-level cache.
BLOCK = 1024
STRIP = 16
#: A task with fewer operations than this costs more to hand over than to do.
MIN_TASK = 8192


def share_of(count: int, work_each: int, threads: int) -> int:
    """How many of `count` items to give each task: a few tasks per thread, so that a slow one can be helped."""
    tasks = min(threads * 4 if threads > 1 else 1, max(count * work_each // MIN_TASK, 1))
    return -(-count // tasks)


def pointwise(draft: Draft, fusion: Fusion) -> str | None:
    computed = {node.outputs[0]: expression(draft, node) for node in fusion.nodes}
    if None in computed.values() or sum(len(node.inputs) for node in fusion.nodes) > MAX_REGISTERS:
        return None
    return apply(draft, computed)


def apply(draft: Draft, computed: dict[Value, Expression]) -> str | None:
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

    inputs = [draft.view(leaf) if isinstance(leaf, Value) else draft.numbers(leaf) for leaf in leaves.values()]
    shape = draft.shape(result)
    # The result takes the layout of the largest input, so that both are walked in the order of their memory.
    leader = max(inputs, key=lambda view: (view.size, view.buffer.contents is None))
    out = draft.output(result, leader.order if leader.shape == shape else None)
    # Every instruction names three registers, even if its function reads fewer.
    program = [(Kernel(f"functions.{function}"), *(operands * 3)[:3]) for function, *operands in instructions]
    order = out.order
    _call(draft, [view.broadcast(shape).transposed(order) for view in inputs], program, out.transposed(order))
    return "pointwise"


def _leaves(item: Expression) -> list[Expression]:
    return [leaf for operand in item[1:] for leaf in _leaves(operand)] if isinstance(item, tuple) else [item]


def _key(leaf: Expression) -> Hashable:
    """Numbers go by their bits, since 0.0 and -0.0 compare equal."""
    return leaf if isinstance(leaf, Value) else float(leaf).hex()


def copy(draft: Draft, source: View, target: View) -> View:
    """`source` is broadcast."""
    source, order = source.broadcast(target.shape), target.order
    axes = merged_axes(*target.transposed(order)[2:], source.transposed(order).strides)

    def walk(axes: list[list[int]], skipped: Sequence[int] = (0, 0)) -> None:
        shape, *strides = zip(*axes[::-1] or [[1, 0, 0]])
        into, out_of = (
            View(v.buffer, v.offset + skip, shape, s) for v, skip, s in zip((target, source), skipped, strides)
        )
        _call(draft, [out_of], [], into)

    along = next((axis for axis in axes[1:] if axis[2] == FLOAT and axis[0] >= STRIP), None)
    if along is None:
        walk(axes)
        return target
    # A transposition goes strip by strip, so that each cache line is used up before it is evicted. The strips are cut
    # from the target's innermost axis, unless that is short, like a picture's channels.
    others = [axis for axis in axes[1:] if axis is not along]
    (length, *steps), across, strip = (along, axes[0], BLOCK) if axes[0][0] < 8 else (axes[0], along, STRIP)
    strip = length if across is along and length < 4 * STRIP else strip
    whole, rest = divmod(length, strip)
    if whole:
        walk([[strip, *steps], across, [whole, *(strip * step for step in steps)], *others])
    if rest:
        walk([[rest, *steps], across, *others], [whole * strip * step for step in steps])
    return target


def dense_along(draft: Draft, view: View, axis: int) -> View:
    """The tensor with no gaps along this axis, copied if need be."""
    if view.is_dense_along(axis):
        return view
    return copy(draft, view, draft.temporary(view.shape, ending_with(axis, len(view.shape))))


def fill_around(draft: Draft, frame: View, shape: Ints, before: Sequence[int], fill: float = 0) -> View:
    """Fill all of `frame` but the part of this shape that starts `before` cells in. Gives that part."""
    for axis in frame.order:
        start, end = before[axis], before[axis] + shape[axis]
        for first, count in (0, start), (end, frame.shape[axis] - end):
            if count:
                copy(draft, draft.numbers(fill), frame.sliced(axis, first, count))
        frame = frame.sliced(axis, start, shape[axis])
    return frame


def _call(draft: Draft, inputs: list[View], program: list[tuple], out: View) -> None:
    """The views have one shape, with the axes in the order in which to walk them."""
    views = [*inputs, out]
    grids = [grid(view.shape, view.strides) for view in views]
    # A block that lies within a run of every operand needs no gathering.
    run = min((g[2] for g in grids if g[3] in (0, FLOAT)), default=BLOCK)
    block = run * (BLOCK // run) if run < 64 else run if run <= 2 * BLOCK else BLOCK
    work = 1 + len(program)
    share = rounded_up(share_of(out.size, work, draft.threads), block)
    draft.call(
        "pointwise.pointwise",
        tasks=-(-out.size // share),
        work=out.size * work * 8,
        tensors=tuple(word for pair in zip(views, grids) for word in pair),
        inputs=len(inputs),
        program=tuple(word for instruction in program for word in instruction),
        instructions=len(program),
        size=out.size,
        block=block,
        share=share,
    )
