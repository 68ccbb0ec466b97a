"""Finding elements in strided tensors.

A loop nest is `Words`: the number of axes, the number of operands, and then for each axis, innermost first, its size
and its stride in each operand.
"""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Words, quotient


@helper
def offset_at(loops: Words, operand: int, index: int) -> int:
    """Where the element with this flat index lies in an operand."""
    offset, axis = 0, 2
    for _ in range(loops[0] - 1):
        outer = quotient(index, loops[axis])
        offset += (index - outer * loops[axis]) * loops[axis + 1 + operand]
        index, axis = outer, axis + loops[1] + 1
    return offset + index * loops[axis + 1 + operand]


@helper
def run_length(loops: Words, index: int) -> int:
    """How many elements from this one on lie along the innermost axis."""
    return (quotient(index, loops[2]) + 1) * loops[2] - index


@helper
def list_offsets(loops: Words, operand: int, first: int, count: int, offsets: Words) -> None:
    done = 0
    while done < count:
        offset, end = offset_at(loops, operand, first + done), min(done + run_length(loops, first + done), count)
        while done < end:
            offsets[done] = offset
            done, offset = done + 1, offset + loops[3 + operand]
