"""Putting a result where its users want it, which saves them a copy."""

from collections.abc import Hashable
from typing import TypeAlias

from nnrun.engine.plan.views import Ints, View, ending_with, new_view
from nnrun.engine.planning.info import GraphInfo
from nnrun.graph import Node, Value
from nnrun.ops.nn.windows import Window, windows

#: The cells of padding before and after each spatial axis.
Margins: TypeAlias = list[tuple[int, int]]
#: Bounds the parts of a concatenation that is done in place, and the depth of concatenations within each other.
MAX_PARTS = 64


class Placement:
    def __init__(self, info: GraphInfo) -> None:
        self._info = info
        #: The results of concatenations, from when the first of their parts was placed.
        self.joined: dict[Value, View] = {}
        #: The results that lie within a convolution's padding, by value and margins: the whole frame, and its inside.
        self._frames: dict[Hashable, tuple[View, View]] = {}

    def home(self, value: Value, order: Ints, depth: int = 0) -> View:
        """A view that has no gaps along the last axis of `order`: where a user wants the value, or else on its own."""
        if value in self.joined and self.joined[value].is_dense_along(order[-1]):
            return self.joined[value]
        for user in self._info.users.get(value, ()) if order else ():
            if user.op == "Concat" and (part := self._part_of(user, value, order, depth)):
                return part
            if user.op == "Conv" and order == ending_with(1, len(order)) and (margins := self._margins(user, value)):
                self._frames[value, *margins] = _framed(self._info.shape(value), margins)
                return self._frames[value, *margins][1]
            if user.op == "Transpose" and (user.attributes["perm"] or (None,))[-1] == order[-1]:
                order = user.attributes["perm"]  # which makes the transposed tensor plain
        return new_view(self._info.shape(value), order)

    def frame(self, value: Value, margins: Margins) -> tuple[View, View]:
        """Channels-last room for the value and its margins: the whole, and the inside, where it may lie already."""
        return self._frames.pop((value, *margins), None) or _framed(self._info.shape(value), margins)

    def _part_of(self, concat: Node, value: Value, order: Ints, depth: int) -> View | None:
        """The value's place in the concatenation's result, if that has no gaps along the last axis of `order`."""
        whole, parts, axis = concat.outputs[0], concat.operands, concat.attributes["axis"]
        if max(depth, len(parts)) > MAX_PARTS or not self._info.is_static_f32(*parts, whole):
            return None
        if whole not in self.joined:
            self.joined[whole] = self.home(whole, order, depth + 1)
        sizes, index = [self._info.shape(part)[axis] for part in parts], parts.index(value)
        part = self.joined[whole].sliced(axis, sum(sizes[:index]), sizes[index])
        return part if part.is_dense_along(order[-1]) else None

    def _margins(self, conv: Node, x: Value) -> Margins:
        """The padding of a convolution that would otherwise copy its input. Depthwise and Winograd ones never do."""
        if conv.inputs[0] is not x or not self._info.is_static_f32(*conv.inputs):
            return []
        _, depth, *kernel = self._info.shape(conv.operands[1])
        if depth == 1 or (kernel == [3, 3] and max(conv.attributes["strides"] or (1,)) == 1):
            return []
        margins = margins_of(windows(self._info.shape(x)[2:], kernel, **conv.attributes))
        return margins if min(map(min, margins)) >= 0 and max(map(max, margins)) > 0 else []


def margins_of(axes: list[Window]) -> Margins:
    return [(axis.before, max(axis.reach - axis.before - axis.size, 0)) for axis in axes]


def _framed(shape: Ints, margins: Margins) -> tuple[View, View]:
    sizes = [before + size + max(after, 0) for size, (before, after) in zip(shape[2:], margins)]
    inside = frame = new_view((*shape[:2], *sizes), ending_with(1, len(shape)))
    for axis, (before, _) in enumerate(margins, 2):
        inside = inside.sliced(axis, before, shape[axis])
    return frame, inside
