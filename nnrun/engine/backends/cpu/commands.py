"""Launches as the command buffer that the threads walk: a table of numbers, followed by all that it points to."""

from collections.abc import Sequence
from typing import Any, assert_never

import numpy as np

from nnrun.engine.backends.cpu.arena import Arena
from nnrun.engine.backends.cpu.jit.library import Compiled, Library
from nnrun.engine.backends.cpu.layout import SCRATCH
from nnrun.engine.backends.cpu.threads import BIND, Queue, ThreadPool
from nnrun.engine.plan.steps import Arg, Guard, KernelRef, Launch, Struct
from nnrun.engine.plan.views import LoopNest, Space, View
from nnrun.graph import Array
from nnrun.graph.errors import RunError
from nnrun.ops.core.evaluate import in_context

#: Where an ndarray has the address of its elements: first after Python's header, as NumPy's C interface fixes it.
#: Asking for that address in Python would take longer than all the rest of a small call.
DATA = object.__basicsize__


def kernels_in(launch: Launch) -> list[str]:
    passed = [item.name for item in launch.leaves() if type(item) is KernelRef]
    return [launch.kernel, *(link.kernel for link in launch.links), *passed]


class CpuStream:
    def __init__(self, library: Library, pool: ThreadPool) -> None:
        self._library, self._pool = library, pool
        self._queue: Queue | None = None

    def link(self, launches: list[Launch]) -> "CommandBuffer":
        self._queue = self._queue or Queue(self._library, self._pool)
        self._queue.reserve(max(launch.thread_bytes for launch in launches))
        return CommandBuffer(launches, self._library.load(()), self._queue)


class CommandBuffer:
    """Its first launch fills in the addresses of a run's arrays. Those of the arena change only when that grows."""

    def __init__(self, launches: list[Launch], kernels: dict[str, Compiled], queue: Queue) -> None:
        encoder = _Encoder(kernels)
        rows = ((KernelRef(each.kernel), encoder.arguments(each), each.tasks, 0) for each in launches)
        encoder.append((1 + len(launches), 0, KernelRef(BIND), 0, 1, 0, *(item for row in rows for item in row)))
        self._words = np.array(encoder.numbers, np.int64)
        address = self._words.ctypes.data
        self._words[encoder.in_buffer] += address
        self._in_arena, self._offsets, self._arena = encoder.in_arena, self._words[encoder.in_arena], 0

        self._slots = sorted({slot for _, slot, _ in encoder.in_arrays})
        objects, places = np.zeros(max(self._slots, default=0) + 1, np.int64), np.array(encoder.in_arrays, np.int64)
        binding = np.array([address, *(x.ctypes.data for x in (objects, places, encoder.status)), len(places), DATA])
        self._words[3] = binding.ctypes.data
        self._objects, self._guards, self._status = objects.data, encoder.guards, encoder.status.data
        self._kept_alive = encoder.constants, places, binding, queue
        self._submit = queue.submitter(address, is_shared=any(launch.tasks > 1 for launch in launches))

    def run(self, memory: Arena, arrays: Sequence[Array]) -> None:
        if memory.address != self._arena:
            self._arena = 0  # in case of a Ctrl-C before the last line
            self._words[self._in_arena] = self._offsets + memory.address
            self._arena = memory.address
        for slot in self._slots:
            self._objects[slot] = id(arrays[slot])
        self._submit()
        if self._status[0]:
            guard = self._guards[self._status[0] - 1]
            raise in_context(RunError(guard.message.format(self._status[1])), guard.node, guard.inputs, RunError)

    def ticks(self) -> Array:
        return self._words[5 : 4 * self._words[0] + 2 : 4]


class _Encoder:
    """The one place where each type of argument becomes a number."""

    def __init__(self, kernels: dict[str, Compiled]) -> None:
        self.kernels = kernels
        self.numbers: list[int] = []
        # The positions of the numbers that are offsets into the command buffer, into the arena, and into an array.
        self.in_buffer: list[int] = []
        self.in_arena: list[int] = []
        self.in_arrays: list[tuple[int, int, int]] = []  # with the slot and the offset
        self.constants: list[Array] = []
        #: A kernel that meets a bad number leaves its guard's position, counted from 1, and that number.
        self.guards: list[Guard] = []
        self.status = np.zeros(2, np.int64)

    def arguments(self, launch: Launch) -> Struct:
        arguments = launch.arguments
        if launch.links:
            items = launch.tasks * int(arguments["steps"])  # type: ignore[arg-type]
            links = tuple(item for link in launch.links for item in self._link(link, items))
            arguments = arguments | {"links": links, "count": len(launch.links), "local": SCRATCH}
        return tuple(map(arguments.__getitem__, self.kernels[launch.kernel].parameters))

    def _link(self, link: Launch, items: int) -> Struct:
        """Split a chained launch's arguments into what all items share and what each adds."""
        arguments = list(self.arguments(link))
        changes = np.zeros((1 + items, len(arguments)), np.int64)
        for index, argument in enumerate(arguments):
            if isinstance(argument, View):
                changes[0, index], changes[1:, index] = argument.buffer.space is Space.THREAD, argument.offset
                arguments[index] = argument._replace(offset=0)
            elif isinstance(argument, np.ndarray):
                changes[1:, index], arguments[index] = argument, 0
        return KernelRef(link.kernel), link.tasks, tuple(arguments), len(arguments), changes

    def append(self, items: Sequence[Any]) -> int:
        """Store the items side by side, and give the offset of the first."""
        numbers, start = self.numbers, len(self.numbers)
        numbers += items  # most are ints already
        for position, item in enumerate(items, start):
            if type(item) is not int:
                numbers[position] = self._encoded(item, position)
        return start * 8

    def _encoded(self, item: Arg, position: int) -> int:
        match item:
            case View():
                return self._place_of(item, position)
            case LoopNest() | tuple():
                self.in_buffer.append(position)
                return self.append(item)
            case KernelRef():
                return self.kernels[item.name].address
            case Guard():
                self.guards.append(item)
                return self._encoded((self.status, len(self.guards)), position)
            case float():
                return int(np.float32(item).view(np.int32))
            case np.ndarray():
                self.constants.append(item)
                return item.ctypes.data
            case int() | np.integer():
                return int(item)
            case _:
                assert_never(item)

    def _place_of(self, view: View, position: int) -> int:
        buffer, offset = view.buffer, int(view.offset)
        if buffer.contents:
            return self._encoded(buffer.contents(), position) + offset
        if buffer.space is Space.ARENA:
            self.in_arena.append(position)
        elif buffer.space is not Space.THREAD:
            self.in_arrays.append((position, buffer.slot, offset))
        return buffer.start + offset
