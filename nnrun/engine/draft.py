"""A plan in the making: what routines ask for tensors and memory, and tell which kernels to call."""

import functools
import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnrun.engine.cpu.target import TileShape
from nnrun.engine.memory import ALIGNMENT, aligned_copy, rounded_up
from nnrun.engine.plan import Action, Call, Evaluate, Put
from nnrun.engine.views import FLOAT, Buffer, Ints, View, dense_strides, ending_with
from nnrun.graph import Array, Node, TensorType, Type, Value
from nnrun.ops.windows import Window, windows

FLOAT32 = np.dtype(np.float32)


@dataclass
class Resources:
    """What all plans of a program share."""

    #: None if everything is to run on the NumPy reference.
    tile: TileShape | None
    threads: int
    fusion: bool
    #: Weights as routines have rearranged them.
    packed: MutableMapping[Hashable, Array] = field(default_factory=dict)
    #: A tuning recipe: the answer to each question that `Draft.choose` may be asked.
    choices: Mapping[str, str] = field(default_factory=dict)


class Draft:
    def __init__(
        self,
        resources: Resources,
        nodes: list[Node],
        types: dict[Value, Type],
        constants: dict[Value, Array],
        needed: Collection[Value],
    ) -> None:
        self.resources, self.types, self.constants, self.needed = resources, types, constants, needed
        self.threads = resources.threads
        self.actions: list[Action] = []
        self.buffers: list[Buffer] = []
        self.views: dict[Value, View] = {}
        #: Values that Python holds, and that have been put in the arena as well.
        self.held: set[Value] = set()
        self.users: dict[Value, list[Node]] = {}
        for node in nodes:
            for value in dict.fromkeys(node.operands):
                self.users.setdefault(value, []).append(node)
        #: The questions asked since the last group was planned, each with its possible answers.
        self.questions: dict[str, Sequence[str]] = {}
        #: Values that were given room for the padding of a convolution: see `framed`.
        self.frames: dict[Hashable, tuple[View, View]] = {}
        self._reserved: dict[Value, View] = {}
        self._shared: dict[Hashable, View] = {}
        self._chain: Chain | None = None

    @property
    def tile(self) -> TileShape:
        assert self.resources.tile
        return self.resources.tile

    def choose(self, question: str, *answers: str) -> str:
        """The first answer, unless tuning found another to be quicker. Questions name shapes, never layers."""
        self.questions[question] = answers
        chosen = self.resources.choices.get(question)
        return chosen if chosen in answers else answers[0]

    def type(self, value: Value) -> TensorType:
        type = self.types.get(value, value.type)
        return type if isinstance(type, TensorType) else TensorType()

    def shape(self, value: Value) -> Ints:
        return self.type(value).shape

    def is_native(self, *values: Value | None) -> bool:
        """Whether kernels can take these tensors: float32, and not empty."""
        for type in map(self.type, filter(None, values)):
            if type.dtype != FLOAT32 or not type.is_static or 0 in type.shape:
                return False
        return True

    def is_bytes(self, value: Value) -> bool:
        """Whether it is a tensor of 8-bit integers that the arena can hold as floats."""
        type = self.type(value)
        return type.dtype in (np.uint8, np.int8) and type.is_static and 0 not in type.shape

    def is_constant(self, *values: Value | None) -> bool:
        return all(value is None or value.weights is not None or value in self.constants for value in values)

    def sole_user(self, value: Value) -> Node | None:
        """The one node that needs this value, if there is just one."""
        users = self.users.get(value, ())
        return users[0] if len(users) == 1 and value not in self.needed else None

    def array(self, constant: Value) -> Array:
        return constant.weights.array() if constant.weights else self.constants[constant]

    def reader(self, constant: Value) -> Callable[[], Array]:
        return self._prepared("as it is", [constant], lambda array: array)

    def packed(self, how: Hashable, constants: Sequence[Value], pack: Callable[..., Array]) -> View:
        """What `pack` makes of these constants, once it is needed. All plans share it, so `how` must identify it."""
        prepare = self._prepared(how, constants, lambda *arrays: aligned_copy(pack(*arrays)))
        return View(Buffer(0, prepare), 0, (), ())

    def numbers(self, number: float, count: int = 1) -> View:
        """A constant that holds one number, `count` times."""
        return self.packed(("numbers", float(number).hex(), count), [], lambda: np.full(count, number))

    def table(self, integers: Array) -> View:
        """A constant of this plan alone."""
        integers = np.ascontiguousarray(integers, np.int64)
        return View(Buffer(0, lambda: integers), 0, (), ())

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
                self.add(Put(value, self.views[value]), self.views[value])
        return self.views[value]

    def temporary(self, shape: Ints, order: Sequence[int] | None = None) -> View:
        buffer = Buffer(math.prod(shape) * FLOAT)
        if self._chain:
            buffer.local, buffer.start = True, self._chain.memory
            self._chain.memory += rounded_up(buffer.size, ALIGNMENT)
        return View(buffer, 0, shape, dense_strides(shape, order))

    def output(self, value: Value, order: Sequence[int] | None = None) -> View:
        """Memory for a result. Only the innermost axis is sure to be as `order` says, and to have no gaps."""
        self.views[value] = self._home(value, tuple(range(len(self.shape(value))) if order is None else order))
        self.views[value].buffer.dtype = self.type(value).dtype
        return self.views[value]

    def once(self, key: Hashable, make: Callable[[], View]) -> View:
        """An intermediate that several steps need, planned by the first of them."""
        if key not in self._shared:
            self._shared[key] = make()
        return self._shared[key]

    def _home(self, value: Value, order: Ints) -> View:
        """Prefers a place that saves the value's users a copy."""
        if value in self._reserved and self._reserved[value].is_dense_along(order[-1]):
            return self._reserved[value]
        for user in self.users.get(value, ()) if self.resources.fusion and order else ():
            joined = user.outputs[0]
            if user.op == "Concat" and self.is_native(*user.inputs, joined):
                if joined not in self._reserved:
                    self._reserved[joined] = self._home(joined, order)
                axis = user.attributes["axis"]
                start = sum(self.shape(other)[axis] for other in user.operands[: user.operands.index(value)])
                part = self._reserved[joined].sliced(axis, start, self.shape(value)[axis])
                if part.is_dense_along(order[-1]):
                    return part
            elif user.op == "Conv" and order == ending_with(1, len(order)) and (margins := self._margins(user, value)):
                self.frames[value, *margins] = self.framed(self.shape(value), margins)
                return self.frames[value, *margins][1]
            elif user.op == "Transpose" and (user.attributes["perm"] or (None,))[-1] == order[-1]:
                order = user.attributes["perm"]
        return self.temporary(self.shape(value), order)

    def _margins(self, conv: Node, x: Value) -> list[tuple[int, int]]:
        """The padding of a convolution that would otherwise copy its input. Depthwise and 3x3 ones need no copy."""
        if conv.inputs[0] is not x or not self.is_native(*conv.inputs):
            return []
        filters, options = self.shape(conv.operands[1]), conv.attributes
        if filters[1] == 1 or (filters[2:] == (3, 3) and max(*options["strides"] or (1,), 1) == 1):
            return []
        margins = margins_of(windows(self.shape(x)[2:], filters[2:], **options))
        return margins if min(map(min, margins)) >= 0 < max(map(max, margins)) else []

    def framed(self, shape: Ints, margins: list[tuple[int, int]]) -> tuple[View, View]:
        """A channels-last temporary with room around each spatial axis: the whole, and the inside."""
        sizes = [before + size + max(after, 0) for size, (before, after) in zip(shape[2:], margins)]
        inside = frame = self.temporary((*shape[:2], *sizes), ending_with(1, len(shape)))
        for axis, (before, _) in enumerate(margins, 2):
            inside = inside.sliced(axis, before, shape[axis])
        return frame, inside

    def concatenation(self, value: Value, order: Ints) -> View:
        """Like `output`, but in whatever order its parts have chosen already."""
        return self.output(value, self._reserved[value].order if value in self._reserved else order)

    def call(self, kernel: str, tasks: int, work: int, **arguments: Any) -> None:
        call = Call(kernel, tasks, arguments, work)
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
        work = tasks * sum(link.work for link in chain.links)
        call = Call("chain.chain", tasks, {}, work, chain.links, chain.memory)
        self.add(call, tuple(tuple(link.arguments.values()) for link in chain.links))

    def evaluate(self, node: Node) -> None:
        sources = [x and self._source(x) for x in node.inputs]
        self.add(Evaluate(node, sources, all(self.type(y).is_static for y in node.outputs)), tuple(sources))

    def _source(self, value: Value) -> Any:
        if self.is_constant(value):
            return self.reader(value)
        return value if value in self.held else self.views.get(value, value)

    def add(self, action: Action, uses: Any = None) -> None:
        """Append an action. `uses` is its View, or a tuple that holds its Views at any depth."""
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

    def layout(self, value: Value) -> str:
        view = self.views.get(value)
        if view is None or view.reshaped((view.size,)) is not None:
            return "plain"
        is_image = len(view.shape) > 2 and view.is_dense_along(1)
        return "channels-last" if is_image and view.shape[1] > 1 else "strided"

    def _prepared(self, how: Hashable, constants: Sequence[Value], make: Callable[..., Array]) -> Callable[[], Array]:
        arrays = [
            value.weights.array if value.weights else functools.partial(self.constants.get, value)
            for value in constants
        ]
        # What follows from this plan's shapes must not outlive it.
        store = self.resources.packed if all(value.weights for value in constants) else {}
        key = how, *(value.weights for value in constants)

        def prepare() -> Array:
            if key not in store:
                store[key] = make(*(read() for read in arrays))
            return store[key]

        return prepare


def margins_of(axes: list[Window]) -> list[tuple[int, int]]:
    return [(axis.before, max(axis.reach - axis.before - axis.size, 0)) for axis in axes]


@dataclass
class Chain:
    links: list[Call] = field(default_factory=list)
    memory: int = 0
