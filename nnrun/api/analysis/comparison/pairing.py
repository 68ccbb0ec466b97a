"""Which tensor of one side is which of the other."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from nnrun.api.analysis.comparison.measuring import aligned, is_text
from nnrun.api.analysis.comparison.sides import Side
from nnrun.graph import Array, Graph, Value
from nnrun.transforms.layers import fixed_values

#: Elements of each tensor that a pairing by position looks at.
SAMPLE = 256
#: Tensors that lie a whole model apart count as this many times less alike.
PULL = 10

Evidence = Literal["output", "name", "layer", "position"]
Matches = Iterator[tuple[Value, Value]]


@dataclass(frozen=True, eq=False)
class Pair:
    a: Value
    b: Value
    by: Evidence

    @property
    def is_doubtful(self) -> bool:
        """Whether there is little reason to think that both should hold the same numbers."""
        a, b = self.a.producer, self.b.producer
        if self.by in ("output", "name") or a is None or b is None:
            return False
        return (a.op, len(a.operands)) != (b.op, len(b.operands))


def paired(a: Side, b: Side) -> list[Pair]:
    """In the order in which `a` computes them. The surest evidence is used first."""
    pairs = [Pair(y, b.graph.outputs[name], "output") for name, y in a.graph.outputs.items() if name in b.graph.outputs]
    free_a, free_b = dict(a.tensors), dict(b.tensors)

    def take(by: Evidence, matches: Iterable[tuple[Value, Value]]) -> None:
        for x, y in list(matches):
            if x in free_a and y in free_b:
                pairs.append(Pair(x, y, by))
                del free_a[x], free_b[y]

    def free_outputs() -> list[dict[Value, Array]]:
        return [{y: free[y] for y in s.graph.outputs.values() if y in free} for s, free in ((a, free_a), (b, free_b))]

    def take_outputs() -> None:
        xs, ys = free_outputs()
        if len(xs) == len(ys):
            take("output", _most_alike(xs, ys, defaultdict(float)))
            take("output", zip(*free_outputs()))

    for pair in pairs:
        free_a.pop(pair.a, None)
        free_b.pop(pair.b, None)
    take("name", _same_name(free_a, free_b, _tensor_names))
    if b.graph.nodes:
        take_outputs()
    # Layer with layer first: where layers work in place, as in Caffe, a ReLU's tensor has the convolution's name.
    take("layer", _same_name(free_a, free_b, _layer_names))
    take("layer", _same_name(free_a, free_b, all_names))
    if b.graph.nodes:
        take("position", _most_alike(free_a, free_b, _depths(a.graph) | _depths(b.graph)))
    elif not pairs:
        take_outputs()
    order = {value: index for index, value in enumerate(a.tensors)}
    return sorted(pairs, key=lambda pair: order[pair.a])


def all_names(value: Value) -> list[str]:
    return [value.name, *value.aliases, *_layer_names(value)]


def _layer_names(value: Value) -> list[str]:
    """A layer's name stands for its first output."""
    return [value.producer.name] if value.producer and value.producer.outputs[0] is value else []


def _tensor_names(value: Value) -> list[str]:
    """Without a name that is only the layer's, since converters move those: to the bias after a convolution, say."""
    return [name for name in (value.name, *value.aliases) if not value.producer or name != value.producer.name]


def _same_name(a: Iterable[Value], b: Iterable[Value], names: Callable[[Value], list[str]]) -> Matches:
    named = {name: y for y in b for name in names(y)}
    return ((x, named[name]) for x in a for name in names(x) if name in named)


def _depths(graph: Graph) -> dict[Value, float]:
    """How far along the longest path through the model each value lies, from 0 to 1."""
    depths: dict[Value, float] = defaultdict(float)
    fixed = fixed_values(graph)
    for node in graph.nodes:
        depth = 1 + max((depths[x] for x in node.operands if x not in fixed), default=0)
        depths.update(dict.fromkeys(node.outputs, depth))
    deepest = max(depths.values(), default=0) or 1
    return {value: depths[value] / deepest for value in graph.values()}


def _most_alike(a: dict[Value, Array], b: dict[Value, Array], depths: dict[Value, float]) -> Matches:
    """Tensors of one shape that are each other's nearest, in their numbers and their place in the graph.

    Place alone is not enough, as one format splits into three layers what another does in one.
    """
    groups_a, groups_b = _by_shape(a), _by_shape(b)
    for shape, xs in groups_a.items():
        ys = [y for group in groups_b.values() if aligned(b[group[0]], shape) is not None for y in group]
        if not ys:
            continue
        cells = np.random.default_rng(0).integers(a[xs[0]].size, size=SAMPLE)
        p, q = (_samples([aligned(side[v], shape) for v in values], cells) for side, values in ((a, xs), (b, ys)))
        power = np.add.outer((p * p).sum(1), (q * q).sum(1))
        distance = np.sqrt(np.maximum(power - 2 * p @ q.T, 0) / (power + 1e-30))  # relative, for every x with every y
        apart = np.abs(np.subtract.outer([depths[x] for x in xs], [depths[y] for y in ys]))
        unlike = (distance + 1e-6) * (1 + PULL * apart)  # so that place also decides among equal tensors
        nearest_x = unlike.argmin(0)
        yield from ((xs[i], ys[j]) for i, j in enumerate(unlike.argmin(1)) if nearest_x[j] == i)


def _by_shape(tensors: dict[Value, Array]) -> dict[tuple[int, ...], list[Value]]:
    groups = defaultdict(list)
    for value, array in tensors.items():
        if array.size and not is_text(array):
            groups[array.shape].append(value)
    return groups


def _samples(arrays: list[Any], cells: Array) -> Array:
    return np.nan_to_num([array.flat[cells].astype(np.float64) for array in arrays], posinf=0, neginf=0)
