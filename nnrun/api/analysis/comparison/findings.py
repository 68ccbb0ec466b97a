"""Each pair's accumulated error and its own, and which pairs turn out to be mistaken."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any

from nnrun.api.analysis.comparison.measuring import Gap, Tolerance, aligned, gap, is_text
from nnrun.api.analysis.comparison.pairing import Pair
from nnrun.api.analysis.comparison.sides import Side, run_severed
from nnrun.graph import Array, Graph, TensorType, Value
from nnrun.graph.errors import Error

#: An own error this many times the accumulated one shows that the layer was fed something that it does not take.
SPOILED = 10
RANDOM = ("Random", "Bernoulli", "Multinomial")


class Next(Flag):
    """What holds for some of the compared tensors that come next after a value."""

    AGREES = auto()
    DIFFERS = auto()
    #: Its own error is beyond the tolerance.
    FALTERS = auto()
    #: Its own error is also far beyond its accumulated one.
    SPOILED = auto()


@dataclass(frozen=True)
class Finding:
    pair: Pair
    gap: Gap
    own: Gap | None


def findings(
    a: Side, b: Side, pairs: list[Pair], feed: Mapping[str, Any], settings: Mapping[str, Any], tolerance: Tolerance
) -> list[Finding]:
    # A caller would notice an output whose channels have moved, so there that is a difference.
    theirs = {p: aligned(b.tensors[p.b], a.tensors[p.a].shape, channels=p.by != "output") for p in pairs}
    gaps = {pair: gap(a.tensors[pair.a], theirs[pair]) for pair in pairs}

    def measure(pairs: list[Pair]) -> list[Finding]:
        own = _own_gaps(a, {pair: theirs[pair] for pair in pairs}, feed, settings) if pairs else {}
        return [Finding(pair, gaps[pair], own.get(pair)) for pair in pairs]

    found = measure(pairs)
    mistaken = _mistaken(a, b, found, tolerance)
    return measure([pair for pair in pairs if pair not in mistaken]) if mistaken else found


def _own_gaps(
    a: Side, theirs: dict[Pair, Array | None], feed: Mapping[str, Any], settings: Mapping[str, Any]
) -> dict[Pair, Gap]:
    """From one run of A, in which each layer reads B's tensors in place of those of A's earlier layers."""
    given = {
        pair.a: array.astype(a.tensors[pair.a].dtype, copy=False)
        for pair, array in theirs.items()
        if array is not None and isinstance(pair.a.type, TensorType)
        if not (is_text(array) or is_text(a.tensors[pair.a]))
    }
    try:
        results = run_severed(a.graph, feed, given, [pair.a for pair in theirs], settings)
    except Error:
        return {}  # B's indices or sizes may be ones that A's other tensors do not allow
    return {pair: gap(result, array) for (pair, array), result in zip(theirs.items(), results)}


def _mistaken(a: Side, b: Side, found: list[Finding], tolerance: Tolerance) -> set[Pair]:
    """Pairs that differ by design, such as a convolution before and after BatchNorm was folded into it.

    What gives one away is that the next tensors agree again, while A goes wrong there when it is fed B's tensor.
    """
    outputs = {*a.graph.outputs.values(), *(b.graph.outputs.values() if b.graph.nodes else ())}
    at, random = {finding.pair.a: finding for finding in found}, left_to_chance(a.graph)

    def is_mistaken(finding: Finding, after: Next) -> bool:
        x, y = finding.pair.a, finding.pair.b
        if tolerance.allows(finding.gap) or x in outputs or y in outputs:
            return False
        if Next.DIFFERS in after:
            return finding.pair.is_doubtful and Next.FALTERS in after
        if Next.AGREES not in after:
            return finding.pair.by == "position" and finding.pair.is_doubtful
        unlike_shapes = aligned(b.tensors[y], a.tensors[x].shape) is None
        return Next.SPOILED in after or finding.pair.is_doubtful or unlike_shapes or x in random

    mistaken = set()
    after: defaultdict[Value, Next] = defaultdict(lambda: Next(0))
    for node in reversed(a.graph.nodes):
        for y in node.outputs:
            if y in at and is_mistaken(at[y], after[y]):
                mistaken.add(at[y].pair)
            elif y in at:
                after[y] = _verdict(at[y], tolerance)
            for x in node.operands:
                after[x] |= after[y]
    return mistaken


def _verdict(finding: Finding, tolerance: Tolerance) -> Next:
    verdict = Next.AGREES if tolerance.allows(finding.gap) else Next.DIFFERS
    if finding.own is None or tolerance.allows(finding.own):
        return verdict
    far_beyond = not finding.own.absolute < SPOILED * finding.gap.absolute  # as NaN is
    return verdict | Next.FALTERS | (Next.SPOILED if far_beyond else Next(0))


def left_to_chance(graph: Graph) -> set[Value]:
    """The values that depend on random numbers."""
    random: set[Value] = set()
    for node in graph.nodes:
        if node.op.startswith(RANDOM) or not random.isdisjoint(node.operands):
            random.update(node.outputs)
    return random
