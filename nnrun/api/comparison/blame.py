"""Which of the layers between two compared tensors is at fault, and why."""

from collections.abc import Iterable, Iterator

import numpy as np

from nnrun.api.comparison.measuring import Tolerance, gap
from nnrun.exporters.wording import settings
from nnrun.graph import Array, Graph, Node, Value, format_shape
from nnrun.transforms.layers import busiest, fixed_values, parameters_of, settings_of


def stretches(graph: Graph, values: list[Value]) -> dict[Value, list[Node]]:
    """For each of the values, the nodes that lead to it from the others. A shared node goes to the earliest."""
    fixed, stretch = fixed_values(graph), {value: list[Node]() for value in values}
    rank = {y: index for index, node in enumerate(graph.nodes) for y in node.outputs}
    leads_to = {value: value for value in values}
    for node in reversed(graph.nodes):
        ends = [leads_to[y] for y in node.outputs if y in leads_to]
        for end in {y for y in node.outputs if y in stretch} | set(sorted(ends, key=rank.__getitem__)[:1]):
            stretch[end].append(node)
            for x in node.operands:
                if x not in stretch and x not in fixed:
                    leads_to[x] = min(leads_to.get(x, end), end, key=rank.__getitem__)
    return {value: nodes[::-1] for value, nodes in stretch.items()}


def blame(a: Graph, ours: list[Node], b: Graph, theirs: list[Node], tolerance: Tolerance) -> tuple[Node, list[str]]:
    """The first of `ours` that is unlike anything among `theirs`, with the evidence, or else the busiest."""
    fixed_a, fixed_b = fixed_values(a), fixed_values(b)
    their_weights = [x.weights.stored for node in theirs for x in parameters_of(node, fixed_b) if x.weights]
    for node in ours:
        twins = [other for other in theirs if other.op == node.op]
        evidence = [
            *_unlike_weights(parameters_of(node, fixed_a), their_weights, tolerance),
            *_unlike_settings(node, twins),
        ]
        if evidence:
            return node, evidence
    their_ops = {node.op for node in theirs}
    return busiest([node for node in ours if node.op not in their_ops] or ours), []


def _unlike_weights(ours: Iterable[Value], theirs: list[Array], tolerance: Tolerance) -> Iterator[str]:
    for value in ours:
        array = (
            value.weights.stored.astype(np.float64) if value.weights and value.tensor.dtype != object else np.empty(0)
        )
        # Formats disagree on whether a matrix is stored transposed.
        others = [w.reshape(array.shape) for x in theirs if x.size == array.size > 0 for w in (x, x.T)]
        gaps = [gap(array, other) for other in others]
        if gaps and not any(map(tolerance.allows, gaps)):
            bound = tolerance.atol + tolerance.rtol * gaps[0].largest
            fewest = min(np.count_nonzero(~(np.abs(array - other) <= bound)) for other in others)
            yield f"The weights {value.name!r} differ in {fewest:,} of their {format_shape(array.shape)} elements."


def _unlike_settings(node: Node, twins: list[Node]) -> list[str]:
    """Against the twin that comes closest. A setting that only one of them spells out is not held against it."""
    ours, found = settings_of(node), []
    for theirs in map(settings_of, twins):
        shared = [name for name in ours if name in theirs]
        texts = zip(*(settings({name: side[name] for name in shared}) for side in (ours, theirs)))
        found.append([f"A has {x}, and B has {y}." for x, y in texts if x != y])
    return min(found, key=len, default=[])
