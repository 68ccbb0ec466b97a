"""A graph made ready to run on inputs of any shape."""

import itertools
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from nnrun.engine.plan.report import steps_of
from nnrun.engine.plan.steps import Launch, Plan, Subgraph
from nnrun.engine.planning.builder import Resources
from nnrun.engine.planning.folding import condition_inputs
from nnrun.engine.planning.planner import make_plan
from nnrun.engine.runtime.bound import BoundCall, result_array
from nnrun.engine.runtime.engine import Engine
from nnrun.engine.runtime.executor import Executor, Run
from nnrun.engine.runtime.lru import LruCache
from nnrun.engine.runtime.workspace import Workspace
from nnrun.graph import Array, Data, Graph, Node, OptionalType, PlanSummary, StepTime, TensorType, Type, Value, type_of
from nnrun.graph.errors import InputError, RunError
from nnrun.graph.limits import require_room
from nnrun.ops import Body, State
from nnrun.transforms.structure import touches_state

#: Plans that a program keeps. The least recently used goes first.
MAX_PARTITIONS = 128
#: Settings of the scalar inputs behind conditions that get plans of their own. More suggest a counter, not a switch.
MAX_SWITCHES = 8


@dataclass
class Partition:
    """A plan, and what runs it in each workspace that has."""

    plan: Plan
    executors: dict[tuple[Workspace, int], Executor] = field(default_factory=dict)


class Program:
    def __init__(self, graph: Graph, resources: Resources, engine: Engine) -> None:
        self.graph, self._resources, self._engine = graph, resources, engine
        self._subgraph, self._partitions = Subgraph(graph.nodes, {}), LruCache[Partition]()
        self._bodies: dict[Graph, Program] = {}
        behind_conditions = condition_inputs(graph) if resources.lowering else ()
        self._switches, self._settings = [x for x in graph.inputs if x in behind_conditions], set[Hashable]()
        self.has_state = any(map(touches_state, graph.nodes))
        self._token = object()  # stands for this program in a workspace, which must not keep it alive

    def repeat(self, inputs: dict[str, Any], into: Mapping[str, Array] | None = None) -> dict[str, Data] | None:
        """The outputs if the last call was like this one, and bound. The inputs need not have been checked."""
        idle = self._engine.idle
        try:
            workspace = idle.pop()
        except IndexError:
            return None
        try:
            return workspace.bound(inputs, into) if workspace.bound and workspace.bound_to is self._token else None
        finally:
            idle.append(workspace)

    def run(
        self,
        inputs: Sequence[Data],
        state: State,
        times: list[StepTime] | None = None,
        into: Mapping[str, Array] | None = None,
    ) -> list[Data]:
        """The outputs, which share memory with nothing but the arrays `into` which they may be written.

        `times` receives each step's.
        """
        try:
            by_name = {x.name: data for x, data in zip(self.graph.inputs, inputs)}
            if times is None and (results := self.repeat(by_name, into)):
                return list(results.values())
            with self._engine.workspace() as workspace:
                offered = {self.graph.outputs[name]: array for name, array in (into or {}).items()}
                held, fresh = self._run(workspace, 0, state, inputs, offered, times)
            return [fresh.pop(y) if y in fresh else _copy(held[y]) for y in self.graph.outputs.values()]
        except MemoryError as error:
            raise RunError(f"There is not enough memory to run the model on these inputs. {error}") from error

    @property
    def plans(self) -> list[Plan]:
        """Those made so far, without the bodies'."""
        return [partition.plan for partition in self._partitions.values()]

    def compile(self, inputs: Sequence[Type]) -> None:
        with self._engine.workspace() as workspace:
            self._executor(self._first_partition(inputs), workspace, 0)

    def summary(self, inputs: Sequence[Type]) -> PlanSummary:
        plan = self._first_partition(inputs).plan
        deferred = (layer for node in (plan.rest.nodes if plan.rest else ()) for layer in node.layers)
        return PlanSummary(steps_of(plan), plan.arena_bytes, tuple(dict.fromkeys(deferred)))

    def _run(
        self,
        workspace: Workspace,
        depth: int,
        state: State,
        inputs: Sequence[Data],
        offered: Mapping[Value, Array],
        times: list[StepTime] | None = None,
    ) -> tuple[dict[Value, Data], dict[Value, Array]]:
        """What Python holds in the end, and which of it the last partition's kernels wrote to arrays of their own."""
        held, run = dict(zip(self.graph.inputs, inputs, strict=True)), Run(state, partial(self._runners, workspace))
        origin, subgraph, dynamic, keyed = time.perf_counter(), self._subgraph, self.graph.inputs, self._keyed(held)
        for count in itertools.count(1):
            partition = self._partition(subgraph, {x: _type_of(held[x], x) for x in dynamic}, keyed, count)
            plan, executor = partition.plan, self._executor(partition, workspace, depth)
            fresh = {y: result_array(view.shape, view.dtype, offered.get(y)) for y, view in plan.outputs}
            arrays = [*(np.asarray(held[x], order="C") for x in plan.inputs), *fresh.values()]
            executor.reserve()
            ends = None if times is None else [time.perf_counter()]
            executor.run(run, arrays, held, ends)
            held |= fresh
            if times is not None and ends:
                times += _step_times(plan, [end - origin for end in ends])
            if plan.rest is None:
                break
            subgraph, dynamic, keyed = plan.rest, plan.dynamic, {}
        if depth == 0 and count == 1 and BoundCall.suits(self.graph, executor, inputs):
            workspace.bound_to, workspace.bound = self._token, BoundCall(self.graph, executor, inputs, keyed)
        return held, fresh

    def _runners(self, workspace: Workspace, node: Node, depth: int, state: State) -> dict[str, Body]:
        return {name: partial(self._run_body, body, workspace, depth, state) for name, body in node.bodies.items()}

    def _run_body(self, body: Graph, workspace: Workspace, depth: int, state: State, *inputs: Data) -> list[Data]:
        program = self._bodies.get(body) or self._bodies.setdefault(body, Program(body, self._resources, self._engine))
        held, _ = program._run(workspace, depth, state, inputs, {})
        return [held[value] for value in body.outputs.values()]

    def _keyed(self, held: dict[Value, Data]) -> dict[Value, Array]:
        """The scalar inputs that the plan is to take for constants, so that it knows which way its Ifs go."""
        keyed = {x: held[x].copy() for x in self._switches if _is_switch(held[x], x)}
        if keyed and len(self._settings) < MAX_SWITCHES:
            self._settings.add(_setting(keyed))
        return keyed if _setting(keyed) in self._settings else {}

    def _first_partition(self, inputs: Sequence[Type]) -> Partition:
        for value, type in zip(self.graph.inputs, inputs):
            if isinstance(type, TensorType) and not type.is_static:
                raise InputError(f"Input {value.name!r} is {type}, and a plan needs all its sizes. Give --shape.")
            if isinstance(type, TensorType) and type.dtype is not None:
                require_room(type.shape, type.dtype)
        return self._partition(self._subgraph, dict(zip(self.graph.inputs, inputs)), {}, 1)

    def _partition(
        self, subgraph: Subgraph, types: dict[Value, Type], keyed: dict[Value, Array], count: int
    ) -> Partition:
        """For a subgraph that starts from values of these types. The cache keeps this run's `count` at least."""

        def make() -> Partition:
            known = subgraph.types | types | {value: type_of(x) for value, x in keyed.items()}
            start = Subgraph(subgraph.nodes, known, subgraph.constants | keyed)
            return Partition(make_plan(start, self.graph.outputs.values(), self._resources))

        with self._engine.turn:
            key = subgraph, _setting(keyed), *types.values()
            return self._partitions.obtain(key, make, max(MAX_PARTITIONS, 2 * count))

    def _executor(self, partition: Partition, workspace: Workspace, depth: int) -> Executor:
        if (workspace, depth) not in partition.executors:
            with self._engine.turn:
                self._engine.backend.load(step for step in partition.plan.walk() if isinstance(step, Launch))
                partition.executors[workspace, depth] = Executor(partition.plan, workspace, depth)
        return partition.executors[workspace, depth]


def _is_switch(data: Data, value: Value) -> bool:
    is_tensor = isinstance(data, np.ndarray) and isinstance(value.type, TensorType)
    return is_tensor and data.size == 1 and data.dtype.kind in "biu"


def _setting(keyed: dict[Value, Array]) -> Hashable:
    return tuple((value, x.item()) for value, x in keyed.items())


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
