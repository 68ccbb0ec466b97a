"""Layers made of other layers, models and operators."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from nnrun.api.builder.core import Core, element_type, layer
from nnrun.api.builder.graph_builder import Operand, Tensor, finished
from nnrun.api.model.editing import as_attribute
from nnrun.api.model.model import Model
from nnrun.api.model.stages import fits
from nnrun.graph import Layer, Node, TensorType
from nnrun.graph.errors import InputError, did_you_mean
from nnrun.ops import OPERATORS, Operator
from nnrun.transforms.structure import squash

Results = TypeVar("Results", bound=Tensor | Sequence[Tensor])


class Composition(Core):
    @layer
    def conditional(
        self, condition: Tensor, then: Callable[[], Results], otherwise: Callable[[], Results], *, name: str = ""
    ) -> Results:
        """Only one branch runs. Each is a function that adds layers and returns a tensor, or a tuple of them."""
        g, returned = self._g, []

        def branch(function: Callable[[], Any]) -> Sequence[Tensor]:
            returned.append(function())
            return returned[-1] if isinstance(returned[-1], Sequence) else returned[-1:]

        single = condition.dtype == bool and all(size == 1 for size in condition.shape)
        g.require(single, f"the condition must be a single bool, not {condition}")
        (first, second), captures = g.bodies(lambda: branch(then), lambda: branch(otherwise))
        dtypes = [[y.tensor.dtype for y in body.outputs.values()] for body in (first, second)]
        g.require(dtypes[0] == dtypes[1], "the branches must give equally many tensors, of the same element types")
        results = g.If(condition, *captures, then_branch=first, else_branch=second, outputs=len(first.outputs))
        return cast(Results, tuple(results) if isinstance(returned[0], Sequence) else results[0])

    @layer
    def submodel(self, model: Model, *inputs: Operand, name: str = "") -> dict[str, Tensor]:
        """A whole model as one layer. Takes its inputs in their order, and gives its outputs by name."""
        g, graph = self._g, squash(model._reveal("use it as a layer"))
        g.require(
            len(inputs) == len(graph.inputs), f"the model takes {list(model.inputs)}, but got {len(inputs)} inputs"
        )
        values = [g.value(g.operand(x, wanted.tensor.dtype)) for x, wanted in zip(inputs, graph.inputs)]
        for value, wanted in zip(values, graph.inputs):
            g.require(
                fits(value.type, wanted.type), f"the model takes {wanted.name!r} as {wanted.type}, not {value.type}"
            )
        nodes = [_within(node, g.emitter.layers) for node in graph.nodes]
        copies = g.emitter.inline(replace(graph, nodes=nodes), values)
        for old in {*copies} - {*graph.inputs}:
            copies[old].name, copies[old].aliases = f"{g.current}/{old.name}", ()
        protected, lazy = self._origin.protected or model.is_protected, self._origin.lazy or model.is_lazy
        self._origin = self._origin._replace(protected=protected, lazy=lazy)
        return {name: g.tensor(copies[value]) for name, value in graph.outputs.items()}

    @layer
    def operator(
        self,
        op: str | Operator,
        /,
        *inputs: Operand | None,
        outputs: int | None = None,
        name: str = "",
        **attributes: Any,
    ) -> Any:
        """Any operator that `nnrun ops` lists, or a function of your own under `@nnrun.operator`.

        Gives a tensor, or a list if `outputs` says how many.
        """
        op = op if isinstance(op, str) else op.name
        if op not in OPERATORS:
            raise InputError(f"There is no operator {op!r}.{did_you_mean(op, OPERATORS)}")
        attributes = {key: as_attribute(value) for key, value in attributes.items()}
        return self._g.emit(op, *inputs, outputs=outputs, **attributes)

    @layer
    def stand_in(self, inputs: Sequence[Tensor], outputs: Sequence[TensorType], *, name: str = "") -> list[Tensor]:
        """Holds the place of a layer that nnrun lacks. The model can be shown, saved and cut, but not run."""
        g = self._g
        types = [
            TensorType(
                None if y.dtype is None else element_type(y.dtype),
                None if y.dims is None else tuple(map(self._size, y.dims)),
            )
            for y in outputs
        ]
        return list(map(g.tensor, g.emitter.placeholder("nnrun.StandIn", list(map(g.value, inputs)), {}, types)))


def _within(node: Node, layers: tuple[Layer, ...]) -> Node:
    """A sub-model's node under its layer's name. So is its variable, so that each use has a memory of its own."""
    prefix = layers[-1].name
    bodies = {
        role: finished(replace(body, nodes=[_within(inner, layers) for inner in body.nodes]))
        for role, body in node.bodies.items()
    }
    variable = {"variable": f"{prefix}/{node.attributes['variable']}"} if node.op in ("ReadState", "WriteState") else {}
    return replace(node, name=f"{prefix}/{node.name}", layers=layers, attributes=node.attributes | bodies | variable)
