"""A plan: what to do for one set of input shapes, as data that holds no address."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from nnrun.engine.plan.views import View
from nnrun.graph import Array, Node, TensorType, Type, Value

#: Where Python finds a tensor: in the arena, among those that it holds, or as a constant. None is an omitted input.
Source: TypeAlias = View | Value | Callable[[], Array] | None


class Kernel(NamedTuple):
    """Stands for the address of a compiled kernel, such as "gemm.float32"."""

    name: str


@dataclass
class Launch:
    """Native work. A kernel gets an int as it is, and the address of a View, a Kernel or a tuple.

    A tuple may hold any of these, and floats. In a chain, an argument may also be an array with an int for each task.
    """

    kernel: str
    tasks: int
    arguments: dict[str, Any]
    #: Roughly the number of floating-point operations, to bound the time until Python has control again.
    flops: int = 0
    #: For a chain: the calls that each task makes, and the bytes of their temporaries.
    links: list["Launch"] = field(default_factory=list)
    local_bytes: int = 0


@dataclass
class CopyIn:
    """Copy a value that Python holds into the arena."""

    value: Value
    view: View
    #: Values that nothing needs afterwards.
    drops: list[Value] = field(default_factory=list)


@dataclass
class CopyOut:
    """Copy a value out of the arena, or a constant, for the caller or for a later partition."""

    value: Value
    source: Source


@dataclass
class Fallback:
    """Run a node's reference."""

    node: Node
    sources: list[Source]
    #: Each result's, where the plan knows it. It has checked those against the limit, and kernels rely on them.
    types: list[TensorType | None]
    #: A routine of the user's, to run in place of the reference.
    function: Callable[..., Any] | None
    drops: list[Value] = field(default_factory=list)


Action: TypeAlias = Launch | CopyIn | CopyOut | Fallback


@dataclass
class Group:
    """Nodes that run as one step. Only the last one's outputs are ever stored."""

    nodes: list[Node]
    routine: str
    #: Where its result lies, unless Python holds it.
    view: View | None
    #: The number of the plan's actions up to and including this step's.
    end: int
    #: Those that its routine passed to `PlanBuilder.choose`, with their candidates.
    knobs: dict[str, Sequence[str]]


@dataclass(eq=False)
class Subgraph:
    """Nodes to plan, with all that is known about the values that they start from."""

    nodes: list[Node]
    types: dict[Value, Type]
    #: Values that follow from the shapes alone.
    constants: dict[Value, Array] = field(default_factory=dict)


@dataclass
class Plan:
    """One partition of a run. It goes as far as shapes are known. The `rest` waits for the `dynamic` values."""

    actions: list[Action]
    groups: list[Group]
    types: dict[Value, Type]
    arena_bytes: int
    dynamic: list[Value]
    rest: Subgraph | None
