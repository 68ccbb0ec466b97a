"""Fusion, planning, memory and execution."""

from typing import Any

from nnrun.graph import Data, Graph, PlanSummary, StepTime, Type
from nnrun.ops import State, interpret


class Program:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, inputs: list[Data], state: State, times: list[StepTime] | None = None) -> list[Data]:
        return interpret(self.graph, inputs, state)

    def summary(self, inputs: list[Type]) -> PlanSummary:
        raise NotImplementedError


class Engine:
    def __init__(self, **settings: Any) -> None:
        self.settings = settings

    def prepare(self, graph: Graph) -> Program:
        return Program(graph)

    def close(self) -> None:
        pass
