"""Threads that walk a command buffer, with no Python in between.

A command buffer is its length, the tick at which it began, and then for each launch: the kernel, its arguments, its
number of tasks, and the tick at which it ended. It has no jumps, since a late helper replays it from its first row.

Each thread owns a share of every launch's tasks, so that it keeps meeting the same data, and takes the others' when
its own are done. A launch ends when its tasks are done, not when all threads have arrived, so a thread that is asleep
or has lost its core holds nobody up. Launches of one task are the lead's, and cost no traffic between cores.
"""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import (
    Address,
    Words,
    atomic_add,
    atomic_read,
    atomic_replace,
    ints,
    invoke,
    pause,
    ticks,
)
from nnrun.engine.backends.cpu.jit.tiles import Tile
from nnrun.engine.backends.cpu.layout import (
    COMMANDS,
    CURSOR,
    DONE,
    FINISHED,
    INSIDE,
    LINE,
    MEMORY,
    NEXT,
    ROUND,
    THREADS,
)


def lead(tile: Tile, task: Address, scratch: Address, queue: Address, threads: int, spins: int, rest: Address) -> None:
    """Open the command buffer at `task` to the other threads, and work on it too."""
    commands, scratch = ints(task), ints(queue + THREADS + MEMORY)[0]
    commands[1] = ticks()
    if threads > 1:
        ints(queue + COMMANDS)[0], ints(queue + DONE)[0] = task, 0
        for thread in range(threads):
            ints(queue + THREADS + thread * LINE + CURSOR)[0] = 0
        atomic_add(queue + ROUND, 1)
    before = untold = 0  # tasks are numbered through the whole buffer
    for row in range(2, 4 * commands[0] + 2, 4):
        tasks = commands[row + 2]
        if tasks == 1 or threads == 1:
            for number in range(tasks):
                invoke(commands[row], commands[row + 1], number, scratch)
            untold += tasks
        else:
            if untold:
                atomic_add(queue + DONE, untold)
            _share(queue, task + 8 * row, before, 0, threads)
            _wait_for(queue, before + tasks, spins, rest)
            untold = 0
        before, commands[row + 3] = before + tasks, ticks()
    if threads > 1:
        atomic_add(queue + ROUND, 1)
        waited = 0
        while atomic_read(queue + INSIDE):
            waited = _wait(waited, spins, rest)


def bind(
    tile: Tile,
    task: int,
    scratch: Address,
    words: Words,
    arrays: Words,
    places: Words,
    status: Words,
    count: int,
    data: int,
) -> None:
    """Clear the status, and point each place at its array. A place is a word's position, a slot and an offset."""
    status[0] = place = 0
    while place < 3 * count:
        words[places[place]] = ints(arrays[places[place + 1]] + data)[0] + places[place + 2]
        place += 3


def follow(tile: Tile, task: int, scratch: Address, queue: Address, threads: int, spins: int, rest: Address) -> None:
    """Help, as thread number `task`, with each command buffer that is opened. Return once none has been for a while."""
    waited, start = 0, queue
    while waited <= spins:
        current, finished = atomic_read(queue + ROUND), ints(queue + THREADS + task * LINE + FINISHED)
        if current & 1 and current != finished[0]:
            atomic_add(queue + INSIDE, 1)
            if atomic_read(queue + ROUND) == current:  # it may have closed before this thread was counted
                commands, before = ints(queue + COMMANDS)[0], 0
                for row in range(commands + 16, commands + 16 + 32 * ints(commands)[0], 32):
                    if ints(row)[2] > 1:
                        _wait_for(queue, before, spins, rest)
                        _share(queue, row, before, task, threads)
                    before += ints(row)[2]
            atomic_add(queue + INSIDE, -1)
            waited, finished[0] = 0, current
        pause()
        queue = atomic_read(queue + NEXT)
        waited += queue == start


@helper
def _share(queue: Address, row: Address, before: int, thread: int, threads: int) -> None:
    """Do this thread's tasks of a launch, and then any that are left."""
    kernel, arguments, tasks = ints(row)[0], ints(row)[1], ints(row)[2]
    done, owners, scratch = 0, min(threads, tasks), ints(queue + THREADS + thread * LINE + MEMORY)[0]
    for turn in range(owners):
        owner = (thread + turn) % owners
        first, end = before + tasks * owner // owners, before + tasks * (owner + 1) // owners
        cursor = queue + THREADS + owner * LINE + CURSOR
        number = _claim(cursor, first, end)
        while number < end:
            invoke(kernel, arguments, number - before, scratch)
            number, done = _claim(cursor, first, end), done + 1
    if done:
        atomic_add(queue + DONE, done)


@helper
def _wait_for(queue: Address, tasks: int, spins: int, rest: Address) -> None:
    waited = 0
    while atomic_read(queue + DONE) < tasks:
        waited = _wait(waited, spins, rest)


@helper
def _claim(cursor: Address, first: int, end: int) -> int:
    """The next free task of a share, or a number past its end."""
    while True:
        seen = atomic_read(cursor)
        if seen >= end or atomic_replace(cursor, seen, max(seen, first) + 1):
            return max(seen, first)


@helper
def _wait(waited: int, spins: int, rest: Address) -> int:
    """For another thread's task. Offer the core, through the system's `rest`, only late: it is slow to come back."""
    if waited < 8 * spins:
        pause()
    else:
        invoke(rest, 0, 0, 0)
    return waited + 1
