"""Threads that walk a table of kernel calls, with no Python in between.

A table is its length, the tick at which it began, and then for each call: the kernel, its arguments, its number of
tasks, and the tick at which it ended.

Each thread owns a share of every call's tasks, so that it keeps meeting the same data, and takes the others' when its
own are done. A call ends when its tasks are done, not when all threads have arrived, so a thread that is
asleep or has lost its core holds nobody up.
"""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import (
    Address,
    atomic_add,
    atomic_read,
    atomic_replace,
    ints,
    invoke,
    pause,
    ticks,
)
from nnrun.engine.backends.cpu.jit.tiles import Tile

#: Offsets of the shared words, each on cache lines of its own. One cursor per thread follows. Threads take a table
#: while ROUND is odd.
LINE = 128
ROUND, TABLE, INSIDE, DONE, CURSORS = 0, 8, LINE, 2 * LINE, 3 * LINE


def lead(tile: Tile, task: Address, scratch: Address, shared: Address, threads: int, spins: int, rest: Address) -> None:
    """Open the table at `task` to the other threads, and work on it too."""
    ints(shared + TABLE)[0], ints(shared + DONE)[0], ints(task)[1] = task, 0, ticks()
    for thread in range(threads):
        ints(shared + CURSORS + thread * LINE)[0] = 0
    atomic_add(shared + ROUND, 1)
    _walk(shared, 0, threads, scratch, spins, rest)
    atomic_add(shared + ROUND, 1)
    waited = 0
    while atomic_read(shared + INSIDE):
        waited = _wait(waited, spins, rest)


def follow(tile: Tile, task: int, scratch: Address, shared: Address, threads: int, spins: int, rest: Address) -> None:
    """Help, as thread number `task`, with each table that is opened. Return once none has been for a while."""
    waited = finished = 0
    while waited <= spins:
        current = atomic_read(shared + ROUND)
        if current & 1 and current != finished:
            atomic_add(shared + INSIDE, 1)
            if atomic_read(shared + ROUND) == current:  # it may have closed before this thread was counted
                _walk(shared, task, threads, scratch, spins, rest)
            atomic_add(shared + INSIDE, -1)
            waited, finished = 0, current
        pause()
        waited += 1


@helper
def _walk(shared: Address, thread: int, threads: int, scratch: Address, spins: int, rest: Address) -> None:
    table, before = ints(ints(shared + TABLE)[0]), 0  # tasks are numbered through the whole table
    for call in range(table[0]):
        kernel, arguments, tasks = table[4 * call + 2], table[4 * call + 3], table[4 * call + 4]
        done, owners = 0, min(threads, tasks)
        for turn in range(owners):
            owner = (thread + turn) % owners
            first, end = before + tasks * owner // owners, before + tasks * (owner + 1) // owners
            cursor = shared + CURSORS + owner * LINE
            number = _claim(cursor, first, end)
            while number < end:
                invoke(kernel, arguments, number - before, scratch)
                number, done = _claim(cursor, first, end), done + 1
        before += tasks
        if done and atomic_add(shared + DONE, done) + done == before:
            table[4 * call + 5] = ticks()
        waited = 0
        while atomic_read(shared + DONE) < before:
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
