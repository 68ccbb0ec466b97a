"""What a model holds and costs, worked out without running it."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from nnrun.api.model.model import Model
from nnrun.api.session.arguments import ModelLike, as_model, settings_for
from nnrun.api.session.session import Session
from nnrun.graph import Layer, PlanSummary, Type
from nnrun.graph.errors import Error
from nnrun.transforms.layers import LayerSummary, summarize_layers, walk


@dataclass(frozen=True)
class Totals:
    """Sums over layers, without the folded ones. The work and outputs of `uncounted` layers are unknown."""

    layers: int
    parameters: int
    weight_bytes: int
    multiply_adds: int
    flops: int
    output_bytes: int
    uncounted: int


@dataclass(frozen=True)
class Summary:
    inputs: dict[str, Type]
    outputs: dict[str, Type]
    layers: list[LayerSummary]
    #: The engine's steps and the peak of its arena. If there is no plan, `no_plan` says why.
    plan: PlanSummary | None
    no_plan: str = ""

    @property
    def totals(self) -> Totals:
        return _totals([layer for layer in self.layers if not layer.folded])

    @property
    def by_type(self) -> dict[str, Totals]:
        """Totals for each type of layer, the one with the most arithmetic first."""
        groups = defaultdict(list)
        for layer in self.layers:
            if not layer.folded:
                groups[layer.type].append(layer)
        totals = {type: _totals(layers) for type, layers in groups.items()}
        return dict(sorted(totals.items(), key=lambda item: -item[1].flops))

    @property
    def optimised_out(self) -> list[Layer]:
        """The layers that no step of the plan runs."""
        if self.plan is None:
            return []
        kept = {*self.plan.deferred, *(layer for step in self.plan.steps for layer in step.layers)}
        return [layer for layer in (Layer(layer.name, layer.type) for layer in self.layers) if layer not in kept]


def summarize(model: ModelLike, **settings: Any) -> Summary:
    """Each layer's shapes, parameters, arithmetic and memory, and the plan of a Session with these `settings`.

    Nothing is compiled or run, and it works without weights and with unknown operators. For other input shapes, pass
    `model.resized(...)`.
    """
    model, settings = as_model(model), settings_for(model, settings)
    model._reveal("list its layers")
    layers = summarize_layers(model._graph)
    try:
        return Summary(model.inputs, model.outputs, layers, plan_of(model, settings))
    except Error as error:
        return Summary(model.inputs, model.outputs, layers, None, str(error))


def plan_of(model: Model, settings: dict[str, Any]) -> PlanSummary:
    with Session(model, **settings) as session:
        return session.plan()


def _totals(layers: list[LayerSummary]) -> Totals:
    nested = list(walk(layers))
    costs = [layer.cost for layer in layers if layer.cost]
    return Totals(
        layers=len(layers),
        parameters=sum(layer.parameters for layer in nested),
        weight_bytes=sum(layer.weight_bytes for layer in nested),
        multiply_adds=sum(cost.multiply_adds for cost in costs),
        flops=sum(cost.flops for cost in costs),
        output_bytes=sum(layer.output_bytes or 0 for layer in layers),
        uncounted=sum(layer.cost is None or layer.output_bytes is None for layer in layers),
    )
