"""Memory on which a kernel that strays by one element crashes the process."""

import ctypes
import functools
import itertools
import mmap

import numpy as np

from nnrun.engine.backends.cpu import threads
from nnrun.engine.plan import memory
from nnrun.engine.planning import planner
from nnrun.graph.limits import require_within

PAGE = mmap.PAGESIZE


class Layout(int):
    """An arena's size, with the offsets of its guard pages."""

    guards = ()


@functools.cache
def _libc():
    return ctypes.CDLL(None)


def guarded(size, guards, filled=0):
    block = np.frombuffer(mmap.mmap(-1, size), np.uint8)
    block[:filled].fill(255)
    address = block.ctypes.data
    for offset in guards:
        assert _libc().mprotect(ctypes.c_void_p(address + offset), PAGE, 0) == 0
    return block


def guard_buffers(patch, sides):
    """Make intermediates, packed constants and scratch memory touch a forbidden page, on these sides in turn."""
    at_end = itertools.cycle(side == "end" for side in sides)

    def offset(size):
        return PAGE + (-size % PAGE if next(at_end) else 0)

    def place(buffers):
        guards = [0]
        for buffer in buffers:
            buffer.start = guards[-1] + offset(buffer.size)
            guards.append(guards[-1] + PAGE + memory.rounded_up(buffer.size, PAGE))
        layout = Layout(guards[-1] + PAGE)
        layout.guards = guards
        return layout

    def reserve(arena, layout):
        require_within("arena_bytes", layout)
        arena.bytes = guarded(layout, layout.guards, filled=layout)  # with NaNs, to show reads of the unwritten
        arena.address = arena.bytes.ctypes.data

    def zeros(size):
        end = PAGE + memory.rounded_up(size, PAGE)
        return guarded(end + PAGE, [0, end])[offset(size) :][:size]

    patch(planner, "place", place)
    patch(memory.Arena, "reserve", reserve)
    patch(memory, "aligned_zeros", zeros)
    patch(threads, "aligned_zeros", zeros)
