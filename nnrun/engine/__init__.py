"""Fusion, planning, memory and execution."""

import threading
from dataclasses import dataclass

from nnrun.graph import Data, Graph, PlanSummary, StepTime, Type
from nnrun.ops import State, interpret


@dataclass(frozen=True)
class Settings:
    threads: int | None = None
    device: str = "cpu"
    precision: str = "f32"
    fusion: bool = True
    reference: bool = False
    affinity: tuple[int, ...] = ()
    spin: bool = True


class Program:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph

    def run(self, inputs: list[Data], state: State, times: list[StepTime] | None = None) -> list[Data]:
        return interpret(self.graph, inputs, state)

    def summary(self, inputs: list[Type]) -> PlanSummary:
        raise NotImplementedError


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.turn = threading.Lock()
        self.settings = settings

    def prepare(self, graph: Graph) -> Program:
        return Program(graph)

    def close(self) -> None:
        pass
