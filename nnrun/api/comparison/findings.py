"""Each pair's accumulated error and its own, and which pairs turn out to be mistaken."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from nnrun.api.comparison.measuring import Gap, Tolerance, aligned, gap
from nnrun.api.comparison.pairing import Pair
from nnrun.api.comparison.sides import Side, run_severed
from nnrun.graph import Array, TensorType, Value
from nnrun.graph.errors import Error

#: An own error this many times the accumulated one shows that the layer was fed something that it does not take.
SPOILED = 10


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
        own = _own_gaps(a, {pair: theirs[pair] for pair in pairs}, feed, settings)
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
        if array is not None and isinstance(pair.a.type, TensorType) and _is_numeric(array, a.tensors[pair.a])
    }
    try:
        results = run_severed(a.graph, feed, given, [pair.a for pair in theirs], settings)
    except Error:
        return {}  # B's indices or sizes may be ones that A's other tensors do not allow
    return {pair: gap(result, array) for (pair, array), result in zip(theirs.items(), results)}


def _is_numeric(*arrays: Array) -> bool:
    return all(array.dtype.kind not in "OSU" for array in arrays)


def _mistaken(a: Side, b: Side, found: list[Finding], tolerance: Tolerance) -> set[Pair]:
    """Pairs that differ by design, such as a convolution before and after BatchNorm was folded into it.

    What gives one away is that the next tensors agree again, while A goes wrong there when it is fed B's tensor.
    """
    outputs = {*a.graph.outputs.values(), *(b.graph.outputs.values() if b.graph.nodes else ())}
    at = {finding.pair.a: finding for finding in found}
    mistaken = set()
    # The values after which, among the next compared tensors, one differs or one is spoiled.
    lasts: set[Value] = set()
    spoils: set[Value] = set()
    for node in reversed(a.graph.nodes):
        for y in node.outputs:
            differs, spoiled, finding = y in lasts, y in spoils, at.get(y)
            if finding and tolerance.allows(finding.gap):
                own = finding.own
                differs = False
                spoiled = bool(own and not tolerance.allows(own) and not own.absolute < SPOILED * finding.gap.absolute)
            elif finding:
                unlike_shapes = (
                    math.isinf(finding.gap.absolute) and a.tensors[y].shape != b.tensors[finding.pair.b].shape
                )
                suspect = spoiled or unlike_shapes or finding.pair.is_doubtful
                if suspect and not differs and outputs.isdisjoint((y, finding.pair.b)):
                    mistaken.add(finding.pair)
                else:
                    differs = True
            lasts.update(node.operands if differs else ())
            spoils.update(node.operands if spoiled else ())
    return mistaken
