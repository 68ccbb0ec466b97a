"""Finding the first layer at which two models, or two ways to run one, give different numbers."""

import math
import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

from nnrun.api.analysis.comparison.blame import blame, stretches
from nnrun.api.analysis.comparison.findings import Finding, findings, left_to_chance
from nnrun.api.analysis.comparison.measuring import Tolerance
from nnrun.api.analysis.comparison.pairing import all_names, paired
from nnrun.api.analysis.comparison.sides import Side, feed_for, is_saved, observed, read_saved, saved_side
from nnrun.api.model.model import Model
from nnrun.api.pipeline.inputs import Inputs, as_feed
from nnrun.api.session.arguments import ModelLike, as_session
from nnrun.api.session.session import Session
from nnrun.graph import Layer, Node, format_shape
from nnrun.graph.errors import InputError
from nnrun.transforms.layers import busiest, fixed_values, layer_of


@dataclass(frozen=True)
class TensorComparison:
    """Two tensors that stand for each other. Fields that come in twos are for A and B."""

    #: The layer of A that answers for the tensor.
    layer: Layer
    names: tuple[str, str]
    shapes: tuple[tuple[int, ...], tuple[int, ...]]
    #: The layers that lead here from the tensors compared before.
    layers: tuple[tuple[Layer, ...], tuple[Layer, ...]]
    #: "output", "name", "layer" or "position".
    paired_by: str
    #: The largest difference as a share of the largest value. NaN for a NaN, and infinite for unlike shapes.
    error: float
    absolute_error: float
    #: The same share, once A's layers are fed B's tensors. None if they cannot run on those.
    own_error: float | None
    differs: bool


@dataclass(frozen=True)
class Comparison:
    #: The name in A of the first layer that differs, or None, and sentences on what was found there.
    first_difference: str | None
    causes: list[str]
    #: In running order.
    tensors: list[TensorComparison]
    #: Outputs of A, and outputs or saved tensors of B, that have no counterpart.
    unpaired: tuple[list[str], list[str]]
    rtol: float
    atol: float


def compare(
    a: ModelLike,
    b: ModelLike | Mapping[str, Any],
    inputs: Inputs = None,
    *,
    rtol: float = 1e-3,
    atol: float = 0.0,
) -> Comparison:
    """Run both on the same inputs, and compare every tensor that they have in common.

    A Session lends its model and settings. `b` may also be tensors that were saved earlier: arrays by name, a .npz, or
    a folder of .npy files. Without `inputs`, they are taken from those tensors, or for two models seeded ones are made.

    Tensors differ if an element does by more than `atol` plus `rtol` times their largest value, or if one has a NaN.
    """
    if not (0 <= rtol < math.inf and 0 <= atol < math.inf):
        raise InputError(f"Tolerances are finite and not negative, unlike rtol={rtol} and atol={atol}.")
    with ExitStack() as stack:

        def session(side: ModelLike) -> Session:
            side = stack.enter_context(as_session(side))
            side.model._reveal("compare its layers")
            return side

        a = session(a)
        if isinstance(b, str | os.PathLike) and is_saved(b):
            b = read_saved(b)
        if isinstance(b, Mapping):
            saved = b
            inputs = _saved_inputs(a.model, saved) if inputs is None else as_feed(a.model, inputs)
            theirs = saved_side({name: data for name, data in saved.items() if name not in a.model.inputs})
            ours = observed(a, inputs, split=True, wanted=lambda y: any(name in saved for name in all_names(y)))
        else:
            other, inputs = session(b), as_feed(a.model, inputs)
            ours, theirs = _both_run(a, other, inputs)
    tolerance = Tolerance(rtol, atol)
    found = findings(ours, theirs, paired(ours, theirs), inputs, a.settings, tolerance)
    _require_evidence(ours, theirs, found, tolerance)
    return _comparison(ours, theirs, found, tolerance)


def _both_run(a: Session, b: Session, inputs: Mapping[str, Any]) -> tuple[Side, Side]:
    # Under unlike settings it is the engine's steps that are in question, so they must stay whole.
    split = all(a.settings[name] == b.settings[name] for name in ("device", "precision", "fusion", "reference"))
    return observed(a, inputs, split=split), observed(b, feed_for(b.model, inputs), split=split)


def _saved_inputs(model: Model, saved: Mapping[str, Any]) -> dict[str, Any]:
    if missing := [name for name in model.inputs if name not in saved]:
        raise InputError(f"Give the inputs that the saved tensors came from, since {missing[0]!r} is not among them.")
    return {name: saved[name] for name in model.inputs}


def _require_evidence(a: Side, b: Side, found: list[Finding], tolerance: Tolerance) -> None:
    """Neither empty tensors nor early layers show that two sides agree: that takes an output or a saved tensor."""
    ends = {*a.graph.outputs.values(), *b.graph.outputs.values()}
    agreeing = [finding.pair for finding in found if tolerance.allows(finding.gap)]
    has_elements = any(a.tensors[pair.a].size for pair in agreeing)
    if len(agreeing) == len(found) and not (any(ends & {p.a, p.b} for p in agreeing) and has_elements):
        ours, theirs = (", ".join(map(repr, list(side.graph.outputs)[:5])) or "nothing" for side in (a, b))
        raise InputError(f"There is nothing to compare: A gives {ours}, B gives {theirs}, and none makes a pair.")


def _comparison(a: Side, b: Side, found: list[Finding], tolerance: Tolerance) -> Comparison:
    ours, theirs = stretches(a.graph, [f.pair.a for f in found]), stretches(b.graph, [f.pair.b for f in found])
    first = next((finding for finding in found if not tolerance.allows(finding.gap)), None)
    tensors, first_difference, causes = [], None, []
    for finding in found:
        x, y = finding.pair.a, finding.pair.b
        layer = layer_of(busiest(ours[x])) if ours[x] else Layer(x.name, "constant" if x.weights else "input")
        if finding is first:
            causes = _symptoms(finding, a, b, tolerance)
            if ours[x]:
                node, evidence = blame(a.graph, ours[x], b.graph, theirs[y], tolerance)
                layer, causes = layer_of(node), causes + evidence
            first_difference = layer.name
        tensors.append(
            TensorComparison(
                layer,
                names=(x.name, y.name),
                shapes=(a.tensors[x].shape, b.tensors[y].shape),
                layers=(_layers(ours[x]), _layers(theirs[y])),
                paired_by=finding.pair.by,
                error=finding.gap.relative,
                absolute_error=finding.gap.absolute,
                own_error=finding.own.relative if finding.own else None,
                differs=not tolerance.allows(finding.gap),
            )
        )
    unpaired_a = [name for name, y in a.graph.outputs.items() if y not in ours]
    constant = {name for x in fixed_values(a.graph) for name in all_names(x)}
    unpaired_b = [name for name, y in b.graph.outputs.items() if y not in theirs and name not in constant]
    return Comparison(first_difference, causes, tensors, (unpaired_a, unpaired_b), tolerance.rtol, tolerance.atol)


def _layers(nodes: list[Node]) -> tuple[Layer, ...]:
    return tuple(dict.fromkeys(map(layer_of, nodes)))


def _symptoms(finding: Finding, a: Side, b: Side, tolerance: Tolerance) -> list[str]:
    x, y = a.tensors[finding.pair.a], b.tensors[finding.pair.b]
    if math.isnan(finding.gap.absolute):
        return [f"{side} gives NaN." for side, array in (("A", x), ("B", y)) if (array != array).any()]
    if math.isinf(finding.gap.absolute) and x.shape != y.shape:
        return [f"A gives {format_shape(x.shape)}, and B gives {format_shape(y.shape)}."]
    if finding.pair.a in left_to_chance(a.graph):
        return ["It depends on random numbers, which differ from run to run."]
    if finding.own and tolerance.allows(finding.own):
        return ["Its own error is within the tolerance: the difference built up over earlier layers."]
    return []
