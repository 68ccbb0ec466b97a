"""Carrying out a plan: native segments, with Python steps between them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from nnrun.engine.backends.cpu.commands import CommandBuffer, kernels_in
from nnrun.engine.backends.cpu.jit.library import Library
from nnrun.engine.backends.cpu.threads import RUNNER, ThreadPool
from nnrun.engine.plan.memory import Arena
from nnrun.engine.plan.steps import Action, CopyIn, CopyOut, Fallback, Launch, Plan, Source
from nnrun.engine.plan.views import View
from nnrun.graph import Array, Data, Node, TensorType, Value
from nnrun.graph.errors import RunError
from nnrun.ops import Body, State, evaluate, require_room_at_run_time

#: Operations in one native segment, after which Python gets to see a Ctrl-C: about a tenth of a second.
SEGMENT_FLOPS = 20_000_000_000

Segment: TypeAlias = CommandBuffer | CopyIn | CopyOut | Fallback


@dataclass
class Run:
    """What one run of a program works with."""

    held: dict[Value, Data]
    arena: Arena
    state: State
    pool: Callable[[], ThreadPool]
    bodies: Callable[[Node], dict[str, Body]]


class Partition:
    """A plan, with its kernels loaded and its weights packed once it is about to run."""

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self._segments: list[Segment] | None = None
        self._local_bytes = 0

    def prepare(self, library: Library | None) -> list[Segment]:
        if self._segments is None:
            calls = [action for action in self.plan.actions if isinstance(action, Launch)]
            names = [name for call in calls for name in kernels_in(call)]
            kernels = library.load([*names, *RUNNER]) if library and calls else {}
            self._local_bytes = max((call.local_bytes for call in calls), default=0)
            self._segments = [
                CommandBuffer(s, kernels) if isinstance(s, list) else s for s in _segments(self.plan.actions)
            ]
        return self._segments

    def run(self, run: Run, library: Library | None, ends: list[float] | None = None) -> None:
        """`ends` receives the time at which each action ended."""
        segments, held = self.prepare(library), run.held
        run.arena.reserve(self.plan.arena_bytes)
        memory = run.arena.bytes
        for segment in segments:
            began = time.perf_counter() if ends is not None else 0
            match segment:
                case CommandBuffer():
                    pool = run.pool()
                    pool.reserve(self._local_bytes)
                    segment.point_into(run.arena.address)
                    pool.run(segment.address, segment.is_shared_out)
                case CopyIn(value, view):
                    _array(view, memory)[...] = held[value]
                case CopyOut(value, source):
                    held[value] = _read(source, held, memory).copy()
                case Fallback():
                    _evaluate(segment, run)
            for value in getattr(segment, "drops", ()):
                del held[value]
            if ends is not None:
                ends += _end_times(segment, began, time.perf_counter())


def _evaluate(step: Fallback, run: Run) -> None:
    node, memory = step.node, run.arena.bytes
    inputs = [_read(source, run.held, memory) for source in step.sources]
    if not all(step.types):
        require_room_at_run_time(node, inputs)
    results = evaluate(node, inputs, run.state, run.bodies(node), step.function)
    for value, planned, result in zip(node.outputs, step.types, results):
        is_tensor = isinstance(result, np.ndarray)
        if planned and not (is_tensor and result.shape == planned.dims and result.dtype == planned.dtype):
            found = TensorType(result.dtype, result.shape) if is_tensor else "no tensor"
            raise RunError(f"The result of {node} is {found}, but its declared shape and type are {planned}.")
        run.held[value] = _detached(result, memory)


def _segments(actions: list[Action]) -> list[list[Launch] | CopyIn | CopyOut | Fallback]:
    """The actions, with consecutive calls gathered in lists of bounded work."""
    segments: list[list[Launch] | CopyIn | CopyOut | Fallback] = []
    flops = 0
    for action in actions:
        if not isinstance(action, Launch):
            segments.append(action)
        elif segments and isinstance(segments[-1], list) and flops < SEGMENT_FLOPS:
            segments[-1].append(action)
            flops += action.flops
        else:
            segments.append([action])
            flops = action.flops
    return segments


def _array(view: View, arena: Array) -> Array:
    memory = view.buffer.contents() if view.buffer.contents else arena
    return np.ndarray(view.shape, np.float32, memory, view.buffer.start + view.offset, view.strides)


def _read(source: Source, held: dict[Value, Data], arena: Array) -> Data:
    if isinstance(source, View):
        return _array(source, arena).astype(source.buffer.dtype or np.float32, copy=False)
    if isinstance(source, Value):
        return held[source]
    return source and source()


def _detached(data: Data, arena: Array) -> Data:
    """The same data, but not a view of the arena, which later steps overwrite."""
    if isinstance(data, list):
        return [_detached(item, arena) for item in data]
    return data.copy() if data is not None and np.may_share_memory(data, arena) else data


def _end_times(segment: Segment, began: float, ended: float) -> list[float]:
    """A table's ticks are scaled to the time that the whole of it took."""
    if not isinstance(segment, CommandBuffer):
        return [ended]
    ticks = segment.ticks()
    return np.interp(ticks[1:], ticks[[0, -1]], [began, ended]).tolist()
