"""Branches and loops between plans. The caller's thread decides, so that command buffers need no jumps."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from nnrun.engine.backends.protocol import Memory
from nnrun.engine.plan.steps import Branch, Repeat
from nnrun.engine.plan.views import Space, View
from nnrun.graph import Array
from nnrun.graph.errors import Error, RunError
from nnrun.ops.control.bodies import counted
from nnrun.ops.core.evaluate import in_context

#: Runs a plan on its inputs and outputs. The second argument is the run, which only Python's steps need.
BodyRunner: TypeAlias = Callable[[Sequence[Array], Any], None]


def array_of(view: View, memory: Memory | None, arrays: Sequence[Array]) -> Array:
    buffer = view.buffer
    if buffer.space is Space.ARENA and memory:
        return memory.array(view)
    whole = buffer.contents() if buffer.contents else arrays[buffer.slot]
    if whole.shape == view.shape and whole.strides == view.strides:
        return whole
    return np.ndarray(view.shape, view.dtype, whole, int(view.offset), view.strides)


class BranchRunner:
    def __init__(self, step: Branch, then: BodyRunner, otherwise: BodyRunner) -> None:
        self._step, self._then, self._otherwise = step, then, otherwise

    def run(self, memory: Memory, arrays: Sequence[Array], run: Any = None) -> None:
        operands = [array_of(view, memory, arrays) for view in self._step.operands]
        body = self._then if array_of(self._step.condition, memory, arrays).item() else self._otherwise
        try:
            body(operands, run)
        except Error as error:
            raise in_context(error, self._step.node, operands[: len(self._step.then.inputs)], RunError) from error


class RepeatRunner:
    def __init__(self, step: Repeat, body: BodyRunner) -> None:
        self._step, self._body = step, body
        carried = ([views[which] for views in step.carried] for which in range(3))
        self._operands = *carried, step.scanned, step.captured, step.collected

    def run(self, memory: Memory, arrays: Sequence[Array], run: Any = None) -> None:
        step, counter, proceed = self._step, np.zeros((), np.int64), np.ones((), bool)
        current, results, spares, scanned, captured, collected = (
            [array_of(view, memory, arrays) for view in views] for views in self._operands
        )
        count = array_of(step.count, memory, arrays).item() if isinstance(step.count, View) else step.count
        proceed[()] = not step.condition or array_of(step.condition, memory, arrays).item()
        iterate = counted(self._body)  # type: ignore[arg-type]
        try:
            for index in itertools.count() if count is None else range(count):
                if not proceed:
                    break
                counter[()], following = index, spares if current is results else results
                inputs = [counter, *current, *[x[index, ...] for x in scanned], *captured]
                iterate([*inputs, proceed, *following, *[y[index, ...] for y in collected]], run)
                current = following
        except Error as error:
            raise in_context(error, step.node, [*current, *captured], RunError) from error
        for result, last in zip(results, current) if current is not results else ():
            result[...] = last
