"""Finding elements in strided tensors.

A grid is `Ints`: the number of axes, the number of operands, and then for each axis, innermost first, its size and
its stride in each operand.
"""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Ints, quotient


@helper
def offset_at(grid: Ints, operand: int, index: int) -> int:
    """Where the element with this flat index lies in an operand."""
    offset, axis = 0, 2
    for _ in range(grid[0] - 1):
        outer = quotient(index, grid[axis])
        offset += (index - outer * grid[axis]) * grid[axis + 1 + operand]
        index, axis = outer, axis + grid[1] + 1
    return offset + index * grid[axis + 1 + operand]


@helper
def run_length(grid: Ints, index: int) -> int:
    """How many elements from this one on lie along the innermost axis."""
    return (quotient(index, grid[2]) + 1) * grid[2] - index


@helper
def list_offsets(grid: Ints, operand: int, first: int, count: int, offsets: Ints) -> None:
    done = 0
    while done < count:
        offset, end = offset_at(grid, operand, first + done), min(done + run_length(grid, first + done), count)
        while done < end:
            offsets[done] = offset
            done, offset = done + 1, offset + grid[3 + operand]
