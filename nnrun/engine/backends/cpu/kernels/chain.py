"""The kernel that takes a piece of work through several other kernels, while it is still in this core's cache."""

from nnrun.engine.backends.cpu.jit.machine import Address, Words, ints, invoke
from nnrun.engine.backends.cpu.jit.tiles import Tile


def chain(tile: Tile, task: int, scratch: Address, links: Words, count: int, steps: int, local: int) -> None:
    """A link is a kernel, its number of tasks, its arguments, their number, and a table of what to add to them.

    A task takes `steps` items through the links, one after the other. The table has a row that marks which arguments
    are offsets into the thread's memory from `local` on, and then a row for each item.
    """
    arguments = ints(scratch)
    for item in range(task * steps, (task + 1) * steps):
        for link in range(0, 5 * count, 5):
            given, size, changes = ints(links[link + 2]), links[link + 3], ints(links[link + 4])
            for i in range(size):
                arguments[i] = given[i] + changes[i] * (scratch + local) + changes[(item + 1) * size + i]
            for part in range(links[link + 1]):
                invoke(links[link], scratch, part, scratch + 512)
