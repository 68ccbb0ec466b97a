"""Which of the layers between two compared tensors is at fault, and why."""

from collections.abc import Iterator

import numpy as np

from nnrun.api.analysis.comparison.measuring import Tolerance, gap
from nnrun.api.analysis.comparison.pairing import SAMPLE
from nnrun.exporters.wording import settings
from nnrun.graph import STRING, Array, Graph, Node, Value, format_shape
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
    # Formats disagree on whether a matrix is stored transposed.
    their_weights = [way for node in theirs for w in _weights(node, fixed_b).values() for way in (w, w.T)]
    for node in ours:
        evidence = [
            *_unlike_weights(_weights(node, fixed_a), their_weights, tolerance),
            *_unlike_settings(node, [other for other in theirs if other.op == node.op]),
        ]
        if evidence:
            return node, evidence
    their_ops = {node.op for node in theirs}
    return busiest([node for node in ours if node.op not in their_ops] or ours), []


def _weights(node: Node, fixed: dict[Value, list[Value]]) -> dict[str, Array]:
    return {x.name: x.weights.stored for x in parameters_of(node, fixed) if x.weights and x.weights.dtype != STRING}


def _unlike_weights(ours: dict[str, Array], theirs: list[Array], tolerance: Tolerance) -> Iterator[str]:
    """Each against the weights of its size that come closest in a sample."""
    for name, array in ours.items():
        if candidates := [other for other in theirs if other.size == array.size]:
            cells = np.linspace(0, array.size - 1, SAMPLE, dtype=int)
            sample = array.flat[cells].astype(np.float64)
            nearest = min(candidates, key=lambda other: np.abs(other.flat[cells] - sample).sum()).reshape(array.shape)
            bound = tolerance.bound(gap(array, nearest))
            if count := np.count_nonzero(~np.isclose(array.astype(float), nearest.astype(float), rtol=0, atol=bound)):
                yield f"The weights {name!r} differ in {count:,} of their {format_shape(array.shape)} elements."


def _unlike_settings(node: Node, twins: list[Node]) -> list[str]:
    """Against the twin that comes closest. A setting that only one of them spells out is not held against it."""
    ours, found = settings_of(node), []
    for theirs in map(settings_of, twins):
        shared = [name for name in ours if name in theirs]
        texts = zip(*(settings({name: side[name] for name in shared}) for side in (ours, theirs)))
        found.append([f"A has {x}, and B has {y}." for x, y in texts if x != y])
    return min(found, key=len, default=[])
