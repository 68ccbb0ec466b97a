"""Native calls as the table of numbers that the threads walk."""

from typing import Any

import numpy as np

from nnrun.engine.backends.cpu.jit.library import Compiled
from nnrun.engine.backends.cpu.threads import SCRATCH
from nnrun.engine.plan.steps import Kernel, Launch
from nnrun.engine.plan.views import LoopNest, View
from nnrun.graph import Array


def kernels_in(call: Launch) -> list[str]:
    tuples = [argument for argument in call.arguments.values() if type(argument) is tuple]
    passed = [item.name for items in tuples for item in items if type(item) is Kernel]
    return [call.kernel, *passed, *(name for link in call.links for name in kernels_in(link))]


class CommandBuffer:
    """The runner's table, followed by all that it points to. Only offsets into the arena remain to be resolved."""

    def __init__(self, calls: list[Launch], kernels: dict[str, Compiled]) -> None:
        self.is_shared_out = any(call.tasks > 1 for call in calls)
        self._kernels = kernels
        self._numbers: list[int] = []
        # The positions of the numbers that are offsets into the table, and into the arena.
        self._in_table: list[int] = []
        self._in_arena: list[int] = []
        #: Kept alive for as long as the table has their addresses.
        self._constants: list[Array] = []
        rows = ((Kernel(call.kernel), self._arguments(call), call.tasks, 0) for call in calls)
        self._append((len(calls), 0, *(item for row in rows for item in row)))
        self.words = np.array(self._numbers, np.int64)
        self.address, self._arena = self.words.ctypes.data, 0
        self.words[self._in_table] += self.address
        self._offsets = self.words[self._in_arena]
        self._numbers, self._in_table = [], []

    def point_into(self, arena: int) -> None:
        if arena != self._arena:
            self._arena = 0  # in case of a Ctrl-C before the last line
            self.words[self._in_arena] = self._offsets + arena
            self._arena = arena

    def ticks(self) -> Array:
        """When the last run began, and when each call ended."""
        return self.words[1 : 4 * self.words[0] + 2 : 4]

    def _arguments(self, call: Launch) -> tuple[Any, ...]:
        arguments = call.arguments
        if call.links:
            links = tuple(item for link in call.links for item in self._link(link, call.tasks))
            arguments = {"links": links, "count": len(call.links), "local": SCRATCH}
        return tuple(map(arguments.__getitem__, self._kernels[call.kernel].parameters))

    def _link(self, link: Launch, tasks: int) -> tuple[Any, ...]:
        """Split a chained call's arguments into what all tasks share and what each adds."""
        arguments = list(self._arguments(link))
        changes = np.zeros((1 + tasks, len(arguments)), np.int64)
        for index, argument in enumerate(arguments):
            if type(argument) is View:
                changes[0, index], changes[1:, index] = argument.buffer.local, argument.offset
                arguments[index] = argument._replace(offset=0)
            elif isinstance(argument, np.ndarray):
                changes[1:, index], arguments[index] = argument, 0
        return Kernel(link.kernel), link.tasks, tuple(arguments), len(arguments), changes

    def _append(self, items: tuple[Any, ...]) -> int:
        """Store the items side by side, and give the offset of the first."""
        numbers, start = self._numbers, len(self._numbers)
        numbers += items
        for position, item in enumerate(items, start):
            kind = type(item)
            if kind is int:
                continue
            if kind is LoopNest:
                numbers[position] = len(numbers) * 8
                numbers += item
                self._in_table.append(position)
            elif kind is tuple:
                numbers[position] = self._append(item)
                self._in_table.append(position)
            elif kind is View and item.buffer.contents:
                numbers[position] = self._address_of(item.buffer.contents()) + item.offset
            elif kind is View:
                numbers[position] = item.buffer.start + item.offset
                if not item.buffer.local:
                    self._in_arena.append(position)
            elif kind is Kernel:
                numbers[position] = self._kernels[item.name].address
            elif kind is float:
                numbers[position] = int(np.float32(item).view(np.int32))
            elif kind is np.ndarray:
                numbers[position] = self._address_of(item)
        return start * 8

    def _address_of(self, constant: Array) -> int:
        self._constants.append(constant)
        return constant.ctypes.data
