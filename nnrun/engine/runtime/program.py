"""A graph made ready to run on inputs of any shape."""

import itertools
import time
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nnrun.engine.plan.memory import Arena
from nnrun.engine.plan.report import steps_of
from nnrun.engine.plan.steps import Plan, Take, Work
from nnrun.engine.planning.builder import Resources
from nnrun.engine.planning.planner import make_plan
from nnrun.engine.runtime.partition import Run, Stage
from nnrun.graph import Data, Graph, Node, OptionalType, PlanSummary, StepTime, TensorType, Type, Value
from nnrun.graph.errors import InputError, RunError
from nnrun.graph.limits import require_room
from nnrun.ops import Body, State

if TYPE_CHECKING:
    from nnrun.engine.runtime.engine import Engine

#: Plans that a program keeps. The least recently used goes first.
MAX_STAGES = 128


class Program:
    def __init__(self, graph: Graph, resources: Resources, engine: "Engine") -> None:
        self.graph, self._resources, self._engine = graph, resources, engine
        self._arena, self._work = Arena(), Work(graph.nodes, {})
        self._stages: dict[Hashable, Stage] = {}
        self._bodies = {
            node: {name: Program(body, resources, engine) for name, body in node.bodies.items()}
            for node in graph.nodes
            if node.bodies
        }

    def run(self, inputs: Sequence[Data], state: State, times: list[StepTime] | None = None) -> list[Data]:
        """The outputs, which share memory with nothing. `times` receives each step's."""
        try:
            held, last = self._run(state, inputs, times)
            # What the last stage took from the arena is a copy already.
            takes = (action for action in last.actions[-len(self.graph.outputs) :] if isinstance(action, Take))
            fresh = {take.value: held[take.value] for take in takes}
            return [fresh.pop(y) if y in fresh else _copy(held[y]) for y in self.graph.outputs.values()]
        except MemoryError as error:
            raise RunError(f"There is not enough memory to run the model on these inputs. {error}") from error

    @property
    def plans(self) -> list[Plan]:
        """Those made so far, without the bodies'."""
        return [stage.plan for stage in self._stages.values()]

    def compile(self, inputs: Sequence[Type]) -> None:
        self._first_stage(inputs).prepare(self._engine.library)

    def summary(self, inputs: Sequence[Type]) -> PlanSummary:
        plan = self._first_stage(inputs).plan
        deferred = (layer for node in (plan.rest.nodes if plan.rest else ()) for layer in node.layers)
        return PlanSummary(steps_of(plan), plan.arena_bytes, tuple(dict.fromkeys(deferred)))

    def _run(
        self, state: State, inputs: Sequence[Data], times: list[StepTime] | None = None
    ) -> tuple[dict[Value, Data], Plan]:
        """What Python holds in the end, and the last stage's plan."""
        held = dict(zip(self.graph.inputs, inputs, strict=True))
        run = Run(held, self._arena, state, self._engine.team, partial(self._runners, state))
        origin, work, surprises = time.perf_counter(), self._work, self.graph.inputs
        for count in itertools.count(1):
            stage = self._stage(work, {value: _type_of(held[value], value) for value in surprises}, count)
            if times is None:
                stage.run(run, self._engine.library)
            else:
                stage.prepare(self._engine.library)
                ends = [time.perf_counter()]
                stage.run(run, self._engine.library, ends)
                times += _step_times(stage.plan, [end - origin for end in ends])
            if stage.plan.rest is None:
                break
            work, surprises = stage.plan.rest, stage.plan.surprises
        return held, stage.plan

    def _run_as_body(self, state: State, *inputs: Data) -> list[Data]:
        held, _ = self._run(state, inputs)
        return [held[value] for value in self.graph.outputs.values()]

    def _runners(self, state: State, node: Node) -> dict[str, Body]:
        return {name: partial(program._run_as_body, state) for name, program in self._bodies.get(node, {}).items()}

    def _first_stage(self, inputs: Sequence[Type]) -> Stage:
        for value, type in zip(self.graph.inputs, inputs):
            if isinstance(type, TensorType) and not type.is_static:
                raise InputError(f"Input {value.name!r} is {type}, and a plan needs all its sizes. Give --shape.")
            if isinstance(type, TensorType) and type.dtype is not None:
                require_room(type.shape, type.dtype)
        return self._stage(self._work, dict(zip(self.graph.inputs, inputs)), 1)

    def _stage(self, work: Work, types: dict[Value, Type], count: int) -> Stage:
        """For work that starts from values of these types. The cache keeps at least this run's `count` stages."""
        key = work, *types.values()
        stage = self._stages.pop(key, None)
        if stage is None:
            known = Work(work.nodes, work.types | types, work.constants)
            stage = Stage(make_plan(known, self.graph.outputs.values(), self._resources))
            if len(self._stages) >= max(MAX_STAGES, 2 * count):
                del self._stages[next(iter(self._stages))]
        self._stages[key] = stage
        return stage


def _type_of(data: Data, value: Value) -> Type:
    """A tensor's own type. Sequences and optionals keep the declared one, so one plan serves whatever they hold."""
    if isinstance(data, np.ndarray) and not isinstance(value.type, OptionalType):
        return TensorType(data.dtype, data.shape)
    return TensorType() if isinstance(value.type, TensorType) else value.type


def _copy(data: Data) -> Data:
    if isinstance(data, list):
        return [_copy(item) for item in data]
    return None if data is None else data.copy()


def _step_times(plan: Plan, ends: list[float]) -> list[StepTime]:
    starts = [0, *(group.end for group in plan.groups)]
    return [StepTime(step, ends[start], ends[end]) for step, start, end in zip(steps_of(plan), starts, starts[1:])]
