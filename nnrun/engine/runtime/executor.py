"""Carrying out a plan: native segments, with Python's steps between them."""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from nnrun.engine.backends.protocol import Executable, Memory
from nnrun.engine.plan.steps import Branch, CopyIn, CopyOut, Fallback, Launch, Plan, Repeat, Source, Step
from nnrun.engine.plan.views import Space, View
from nnrun.engine.runtime.workspace import Workspace
from nnrun.graph import Array, Data, Node, TensorType, Value
from nnrun.graph.errors import Error, RunError
from nnrun.graph.limits import require_within
from nnrun.ops import Body, State, evaluate, require_room_at_run_time
from nnrun.ops.control.bodies import counted
from nnrun.ops.core.evaluate import in_context

#: Operations in one native segment, after which Python gets to see a Ctrl-C: about a tenth of a second.
SEGMENT_FLOPS = 20_000_000_000


@dataclass
class Run:
    """What all the plans of one run work with."""

    state: State
    #: For a node whose reference runs its bodies, from a plan at this depth.
    bodies: Callable[[Node, int, State], dict[str, Body]]


@dataclass
class Native:
    executable: Executable


Segment: TypeAlias = Native | CopyIn | CopyOut | Fallback | Branch | Repeat


class Executor:
    """A plan with its weights packed and its launches linked, for one workspace. `depth` counts the plans around it."""

    def __init__(self, plan: Plan, workspace: Workspace, depth: int) -> None:
        require_within("arena_bytes", plan.arena_bytes + sum(y.size * y.dtype.itemsize for _, y in plan.outputs))
        self.plan, self._depth, self.memory = plan, depth, workspace.memory(depth)
        self._segments = [Native(workspace.stream.link(s)) if isinstance(s, list) else s for s in _segments(plan.steps)]
        inner = [body for step in plan.steps for body in _plans_in(step)]
        self._inner = {body: Executor(body, workspace, depth + 1) for body in inner}
        native = [segment.executable for segment in self._segments if isinstance(segment, Native)]
        #: All of it, if Python has no part in it.
        self.executables = native if len(native) == len(self._segments) else None

    def reserve(self) -> None:
        """Comes before `run`, whenever another plan of this depth may have run since."""
        if self.memory:
            self.memory.reserve(self.plan.arena_bytes)

    def run(self, run: Run, arrays: Sequence[Array], held: dict[Value, Data], ends: list[float] | None = None) -> None:
        """`arrays` are the plan's inputs and outputs. `ends` receives the time at which each step ended."""
        for segment in self._segments:
            began = time.perf_counter() if ends is not None else 0
            match segment:
                case Native():
                    segment.executable.run(self.memory, arrays)
                case CopyIn():
                    self._array(segment.view, arrays)[...] = held[segment.value]
                case CopyOut():
                    data = self._read(segment.source, arrays, held)
                    data = data[: self._array(segment.rows, arrays).item()] if segment.rows else data
                    held[segment.value] = data.copy()
                case Fallback():
                    self._fall_back(segment, run, arrays, held)
                case Branch():
                    self._branch(segment, run, arrays)
                case Repeat():
                    self._repeat(segment, run, arrays)
            if isinstance(segment, CopyIn | Fallback):
                for value in segment.drops:
                    del held[value]
            if ends is not None:
                ends += _end_times(segment, began, time.perf_counter())

    def _fall_back(self, step: Fallback, run: Run, arrays: Sequence[Array], held: dict[Value, Data]) -> None:
        node, inputs = step.node, [self._read(source, arrays, held) for source in step.sources]
        if not all(step.types):
            require_room_at_run_time(node, inputs)
        results = evaluate(node, inputs, run.state, run.bodies(node, self._depth + 1, run.state), step.function)
        for value, planned, result in zip(node.outputs, step.types, results):
            is_tensor = isinstance(result, np.ndarray)
            if planned and not (is_tensor and result.shape == planned.dims and result.dtype == planned.dtype):
                found = TensorType(result.dtype, result.shape) if is_tensor else "no tensor"
                raise RunError(f"The result of {node} is {found}, but its declared shape and type are {planned}.")
            held[value] = _detached(result, self.memory) if self.memory else result

    def _branch(self, step: Branch, run: Run, arrays: Sequence[Array]) -> None:
        body = self._inner[step.then if self._array(step.condition, arrays).item() else step.otherwise]
        operands = [self._array(view, arrays) for view in step.operands]
        with _inside(step.node, operands[: len(body.plan.inputs)]):
            body.reserve()
            body.run(run, operands, {})

    def _repeat(self, step: Repeat, run: Run, arrays: Sequence[Array]) -> None:
        def of(views: Sequence[View]) -> list[Array]:
            return [self._array(view, arrays) for view in views]

        body, counter, proceed = self._inner[step.body], np.zeros((), np.int64), np.ones((), bool)
        count = self._array(step.count, arrays).item() if isinstance(step.count, View) else step.count
        proceed[()] = not step.condition or self._array(step.condition, arrays).item()
        current, results, spares = (of([views[which] for views in step.carried]) for which in range(3))
        scanned, captured, collected = of(step.scanned), of(step.captured), of(step.collected)
        with _inside(step.node, [*current, *captured]):
            body.reserve()
            iterate = counted(body.run)  # type: ignore[arg-type]
            for index in itertools.count() if count is None else range(count):
                if not proceed:
                    break
                counter[()], following = index, spares if current is results else results
                inputs = [counter, *current, *[x[index, ...] for x in scanned], *captured]
                iterate(run, [*inputs, proceed, *following, *[y[index, ...] for y in collected]], {})
                current = following
        for result, last in zip(results, current) if current is not results else ():
            result[...] = last

    def _array(self, view: View, arrays: Sequence[Array]) -> Array:
        buffer = view.buffer
        if buffer.space is Space.ARENA and self.memory:
            return self.memory.array(view)
        whole = buffer.contents() if buffer.contents else arrays[buffer.slot]
        return np.ndarray(view.shape, view.dtype, whole, int(view.offset), view.strides)

    def _read(self, source: Source, arrays: Sequence[Array], held: dict[Value, Data]) -> Data:
        if isinstance(source, View):
            return self._array(source, arrays)
        if isinstance(source, Value):
            return held[source]
        return source and source()


def _plans_in(step: Step) -> list[Plan]:
    return [step.then, step.otherwise] if isinstance(step, Branch) else [step.body] if isinstance(step, Repeat) else []


def _segments(steps: list[Step]) -> list[list[Launch] | CopyIn | CopyOut | Fallback | Branch | Repeat]:
    """The steps, with consecutive launches gathered in lists of bounded work."""
    segments: list[Any] = []
    flops = 0
    for step in steps:
        if not isinstance(step, Launch):
            segments.append(step)
        elif segments and isinstance(segments[-1], list) and flops < SEGMENT_FLOPS:
            segments[-1].append(step)
            flops += step.flops
        else:
            segments.append([step])
            flops = step.flops
    return segments


@contextmanager
def _inside(node: Node, inputs: Sequence[Array]) -> Iterator[None]:
    """Errors in a body name the layer around it too."""
    try:
        yield
    except Error as error:
        raise in_context(error, node, inputs, RunError) from error


def _detached(data: Data, memory: Memory) -> Data:
    """The same data, but not a view of the arena, which later steps overwrite."""
    if isinstance(data, list):
        return [_detached(item, memory) for item in data]
    return data.copy() if data is not None and memory.overlaps(data) else data


def _end_times(segment: Segment, began: float, ended: float) -> list[float]:
    """A native segment's ticks are scaled to the time that the whole of it took."""
    if not isinstance(segment, Native):
        return [ended]
    ticks = segment.executable.ticks()
    return np.interp(ticks[1:], ticks[[0, -1]], [began, ended]).tolist()
