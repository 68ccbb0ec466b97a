"""A plan in the making: what routines ask for tensors and memory, and tell which kernels to call."""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnrun.engine.backends.cpu.target import TileShape
from nnrun.engine.plan.memory import ALIGNMENT, aligned_copy, rounded_up
from nnrun.engine.plan.steps import Action, CopyIn, Fallback, Launch, Source
from nnrun.engine.plan.views import Buffer, Ints, View, dense_strides, new_view
from nnrun.engine.planning.info import GraphInfo
from nnrun.engine.planning.placement import Placement
from nnrun.engine.runtime.custom import CustomRoutines
from nnrun.graph import Array, Node, Type, Value


@dataclass
class Resources:
    """What all plans of a program share."""

    #: None if everything is to run on the NumPy reference.
    tile: TileShape | None
    threads: int
    fusion: bool
    #: Weights as routines have rearranged them.
    packed: MutableMapping[Hashable, Array] = field(default_factory=dict)
    #: A tuning recipe: the candidate to take for each knob of `PlanBuilder.choose`.
    choices: Mapping[str, str] = field(default_factory=dict)
    custom: CustomRoutines = field(default_factory=dict)
    precision: str = "f32"


@dataclass
class Chain:
    """The calls of an open `PlanBuilder.chained`, and the bytes of their temporaries."""

    links: list[Launch] = field(default_factory=list)
    memory: int = 0


class PlanBuilder(GraphInfo):
    def __init__(
        self,
        resources: Resources,
        nodes: list[Node],
        types: dict[Value, Type],
        constants: dict[Value, Array],
        needed: Collection[Value],
    ) -> None:
        super().__init__(nodes, types, constants, needed)
        self.resources, self.threads = resources, resources.threads
        self.placement = Placement(self)
        self.actions: list[Action] = []
        self.buffers: list[Buffer] = []
        self.views: dict[Value, View] = {}
        #: Values that Python holds, and that have been put in the arena as well.
        self.held: set[Value] = set()
        #: The knobs met since the last group was planned, each with its candidates.
        self.knobs: dict[str, Sequence[str]] = {}
        self._shared: dict[Hashable, View] = {}
        self._chain: Chain | None = None

    @property
    def tile(self) -> TileShape:
        assert self.resources.tile
        return self.resources.tile

    def choose(self, knob: str, *candidates: str) -> str:
        """The first candidate, unless tuning found another to be quicker. Knobs name shapes, never layers."""
        self.knobs[knob] = candidates
        chosen = self.resources.choices.get(knob)
        return chosen if chosen in candidates else candidates[0]

    def reader(self, constant: Value) -> Callable[[], Array]:
        return self._prepared("as it is", [constant], lambda array: array)

    def packed(self, how: Hashable, constants: Sequence[Value], pack: Callable[..., Array]) -> View:
        """What `pack` makes of these constants, once it is needed. All plans share it, so `how` must identify it."""
        prepare = self._prepared(how, constants, lambda *arrays: aligned_copy(pack(*arrays)))
        return View(Buffer(0, prepare), 0, (), ())

    def numbers(self, number: float, count: int = 1) -> View:
        """A constant that holds one number, `count` times."""
        how = "numbers", float(number).hex(), count
        return self.once(how, lambda: self.packed(how, [], lambda: np.full(count, number)))

    def table(self, integers: Array) -> View:
        """A constant of this plan alone."""
        integers = np.ascontiguousarray(integers, np.int64)
        return View(Buffer(0, lambda: integers), 0, (), ())

    def is_at_hand(self, value: Value) -> bool:
        """An earlier partition hands on only the values that this one's nodes name."""
        return value in self.users or value in self.views

    def view(self, value: Value) -> View:
        """Where a kernel finds the value."""
        if value not in self.views:
            shape = self.shape(value)
            if self.is_constant(value):
                dense = self._prepared("dense", [value], lambda array: np.asarray(array, np.float32, order="C"))
                self.views[value] = View(Buffer(0, dense), 0, shape, dense_strides(shape))
            else:
                self.views[value] = self.temporary(shape)
                self.held.add(value)
                self.add(CopyIn(value, self.views[value]), self.views[value])
        return self.views[value]

    def temporary(self, shape: Ints, order: Sequence[int] | None = None) -> View:
        """Memory that lives from the first action that uses it to the last. In a chain, each thread has its own."""
        view = new_view(shape, order)
        if self._chain:
            view.buffer.local, view.buffer.start = True, self._chain.memory
            self._chain.memory += rounded_up(view.buffer.size, ALIGNMENT)
        return view

    def output(self, value: Value, order: Sequence[int] | None = None) -> View:
        """Memory for a result. Only the innermost axis is sure to be as `order` says, and to have no gaps."""
        order = tuple(range(len(self.shape(value))) if order is None else order)
        view = self.placement.home(value, order) if self.resources.fusion else new_view(self.shape(value), order)
        self.views[value], view.buffer.dtype = view, self.type(value).dtype
        return view

    def once(self, key: Hashable, make: Callable[[], View]) -> View:
        """An intermediate that several steps need, planned by the first of them."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def call(self, kernel: str, tasks: int, flops: int, **arguments: Any) -> None:
        call = Launch(kernel, tasks, arguments, flops)
        if self._chain:
            self._chain.links.append(call)
        else:
            self.add(call, tuple(arguments.values()))

    @contextmanager
    def chained(self, tasks: int) -> Iterator[None]:
        """Make the calls inside into one, each task of which does them all, with temporaries of its own.

        Arguments that differ between tasks are arrays.
        """
        threads, self.threads = self.threads, 1
        self._chain = chain = Chain()
        yield
        self.threads, self._chain = threads, None
        flops = tasks * sum(link.flops for link in chain.links)
        call = Launch("chain.chain", tasks, {}, flops, chain.links, chain.memory)
        self.add(call, tuple(tuple(link.arguments.values()) for link in chain.links))

    def evaluate(self, node: Node, function: Callable[..., Any] | None = None) -> None:
        sources = [x and self._source(x) for x in node.inputs]
        types = [type if type.is_static else None for type in map(self.type, node.outputs)]
        self.add(Fallback(node, sources, types, function), tuple(sources))

    def _source(self, value: Value) -> Source:
        if self.is_constant(value):
            return self.reader(value)
        return value if value in self.held else self.views.get(value, value)

    def add(self, action: Action, uses: Any = None) -> None:
        """Append an action, and keep alive what it `uses`: a View, or a tuple that holds Views at any depth."""
        now, pending = len(self.actions), [uses]
        while pending:
            item = pending.pop()
            if type(item) is tuple:
                pending += item
            elif type(item) is View and item.buffer.contents is None and not item.buffer.local:
                if item.buffer.first < 0:
                    item.buffer.first = now
                    self.buffers.append(item.buffer)
                item.buffer.last = now
        self.actions.append(action)

    def _prepared(self, how: Hashable, constants: Sequence[Value], make: Callable[..., Array]) -> Callable[[], Array]:
        """A function that gives what `make` makes of the constants, which it works out at its first call."""
        weights, folded = [value.weights for value in constants], self.constants
        # What follows from this plan's shapes must not outlive it.
        key, store = (how, *weights), self.resources.packed if all(weights) else {}

        def prepare() -> Array:
            if key not in store:
                store[key] = make(*(value.weights.array() if value.weights else folded[value] for value in constants))
            return store[key]

        return prepare
