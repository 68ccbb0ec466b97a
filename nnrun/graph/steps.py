"""Plain records of what a plan does and how long it took."""

from dataclasses import dataclass

from nnrun.graph.graph import Layer
from nnrun.graph.types import Type


@dataclass(frozen=True)
class Cost:
    """Arithmetic work, counted exactly."""

    multiply_adds: int = 0
    #: All other arithmetic: comparisons, lone additions, evaluations of a function.
    other: int = 0

    def __add__(self, more: "Cost") -> "Cost":
        return Cost(self.multiply_adds + more.multiply_adds, self.other + more.other)

    @property
    def flops(self) -> int:
        return 2 * self.multiply_adds + self.other


@dataclass(frozen=True)
class Step:
    """One node of the rewritten graph, as the engine runs it. A source layer that is in no step was optimised out."""

    name: str
    op: str
    layers: tuple[Layer, ...]
    #: Such as "conv 6x16", "view" for a step that moves nothing, or "numpy" for the reference.
    routine: str
    #: The tensors that it reads (without constants) and writes, by name.
    inputs: dict[str, Type]
    outputs: dict[str, Type]
    #: How its first output lies in memory: "plain", "channels-last" or "strided".
    layout: str
    device: str
    cost: Cost
    #: Of its operands, weights and results together.
    bytes: int


@dataclass(frozen=True)
class StepTime:
    """When a step ran, in seconds since the run began."""

    step: Step
    start: float
    end: float


@dataclass(frozen=True)
class PlanSummary:
    """The plan for one set of input shapes."""

    steps: list[Step]
    arena_bytes: int
    #: Layers whose shapes depend on data, and which are therefore planned only when a run reaches them.
    deferred: tuple[Layer, ...] = ()
