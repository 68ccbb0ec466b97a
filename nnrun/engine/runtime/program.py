"""A graph made ready to run on inputs of any shape."""

import itertools
import time
from collections.abc import Hashable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from nnrun.engine.plan.memory import Arena
from nnrun.engine.plan.report import steps_of
from nnrun.engine.plan.steps import CopyOut, Plan, Subgraph
from nnrun.engine.planning.builder import Resources
from nnrun.engine.planning.planner import make_plan
from nnrun.engine.runtime.partition import Partition, Run
from nnrun.graph import Data, Graph, Node, OptionalType, PlanSummary, StepTime, TensorType, Type, Value
from nnrun.graph.errors import InputError, RunError
from nnrun.graph.limits import require_room
from nnrun.ops import Body, State

if TYPE_CHECKING:
    from nnrun.engine.runtime.engine import Engine

#: Plans that a program keeps. The least recently used goes first.
MAX_PARTITIONS = 128


class Program:
    def __init__(self, graph: Graph, resources: Resources, engine: "Engine") -> None:
        self.graph, self._resources, self._engine = graph, resources, engine
        self._arena, self._subgraph = Arena(), Subgraph(graph.nodes, {})
        self._partitions: dict[Hashable, Partition] = {}
        self._bodies = {
            node: {name: Program(body, resources, engine) for name, body in node.bodies.items()}
            for node in graph.nodes
            if node.bodies
        }

    def run(self, inputs: Sequence[Data], state: State, times: list[StepTime] | None = None) -> list[Data]:
        """The outputs, which share memory with nothing. `times` receives each step's."""
        try:
            held, last = self._run(state, inputs, times)
            # What the last partition took from the arena is a copy already.
            takes = (action for action in last.actions[-len(self.graph.outputs) :] if isinstance(action, CopyOut))
            fresh = {take.value: held[take.value] for take in takes}
            return [fresh.pop(y) if y in fresh else _copy(held[y]) for y in self.graph.outputs.values()]
        except MemoryError as error:
            raise RunError(f"There is not enough memory to run the model on these inputs. {error}") from error

    @property
    def plans(self) -> list[Plan]:
        """Those made so far, without the bodies'."""
        return [partition.plan for partition in self._partitions.values()]

    def compile(self, inputs: Sequence[Type]) -> None:
        self._first_partition(inputs).prepare(self._engine.library)

    def summary(self, inputs: Sequence[Type]) -> PlanSummary:
        plan = self._first_partition(inputs).plan
        deferred = (layer for node in (plan.rest.nodes if plan.rest else ()) for layer in node.layers)
        return PlanSummary(steps_of(plan), plan.arena_bytes, tuple(dict.fromkeys(deferred)))

    def _run(
        self, state: State, inputs: Sequence[Data], times: list[StepTime] | None = None
    ) -> tuple[dict[Value, Data], Plan]:
        """What Python holds in the end, and the last partition's plan."""
        held = dict(zip(self.graph.inputs, inputs, strict=True))
        run = Run(held, self._arena, state, self._engine.pool, partial(self._runners, state))
        origin, subgraph, dynamic = time.perf_counter(), self._subgraph, self.graph.inputs
        for count in itertools.count(1):
            partition = self._partition(subgraph, {value: _type_of(held[value], value) for value in dynamic}, count)
            if times is None:
                partition.run(run, self._engine.library)
            else:
                partition.prepare(self._engine.library)
                ends = [time.perf_counter()]
                partition.run(run, self._engine.library, ends)
                times += _step_times(partition.plan, [end - origin for end in ends])
            if partition.plan.rest is None:
                break
            subgraph, dynamic = partition.plan.rest, partition.plan.dynamic
        return held, partition.plan

    def _run_as_body(self, state: State, *inputs: Data) -> list[Data]:
        held, _ = self._run(state, inputs)
        return [held[value] for value in self.graph.outputs.values()]

    def _runners(self, state: State, node: Node) -> dict[str, Body]:
        return {name: partial(program._run_as_body, state) for name, program in self._bodies.get(node, {}).items()}

    def _first_partition(self, inputs: Sequence[Type]) -> Partition:
        for value, type in zip(self.graph.inputs, inputs):
            if isinstance(type, TensorType) and not type.is_static:
                raise InputError(f"Input {value.name!r} is {type}, and a plan needs all its sizes. Give --shape.")
            if isinstance(type, TensorType) and type.dtype is not None:
                require_room(type.shape, type.dtype)
        return self._partition(self._subgraph, dict(zip(self.graph.inputs, inputs)), 1)

    def _partition(self, subgraph: Subgraph, types: dict[Value, Type], count: int) -> Partition:
        """For a subgraph that starts from values of these types. The cache keeps this run's `count` at least."""
        key = subgraph, *types.values()
        partition = self._partitions.pop(key, None)
        if partition is None:
            known = Subgraph(subgraph.nodes, subgraph.types | types, subgraph.constants)
            partition = Partition(make_plan(known, self.graph.outputs.values(), self._resources))
            if len(self._partitions) >= max(MAX_PARTITIONS, 2 * count):
                del self._partitions[next(iter(self._partitions))]
        self._partitions[key] = partition
        return partition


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
