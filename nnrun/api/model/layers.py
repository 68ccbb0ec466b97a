"""Read-only views of a graph's layers and weights."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from nnrun.graph import Array, Graph, Node, Type, Weights
from nnrun.graph.errors import InputError, did_you_mean


class UnknownName(InputError, KeyError):
    """Also a KeyError, so that `in` and `get` work."""

    __str__ = InputError.__str__  # KeyError's would put the message in quotes


class NamedWeights(Mapping[str, Array]):
    """Read-only arrays by name. Each is read when it is asked for."""

    def __init__(self, weights: dict[str, Weights]) -> None:
        self._weights = weights

    def __getitem__(self, name: str) -> Array:
        if name not in self._weights:
            raise UnknownName(f"There are no weights named {name!r}.{did_you_mean(str(name), self._weights)}")
        array = self._weights[name].array()
        array.flags.writeable = False
        return array

    def __contains__(self, name: object) -> bool:
        return name in self._weights

    def __iter__(self) -> Iterator[str]:
        return iter(self._weights)

    def __len__(self) -> int:
        return len(self._weights)

    def __repr__(self) -> str:
        return f"<weights {list(self)}>"


@dataclass(frozen=True, eq=False)
class Layer:
    """One operator in a model."""

    name: str
    #: The operator, and the type that the source file gave the layer.
    op: str
    type: str
    #: The names of the tensors that it reads, weights included. None is an omitted optional input.
    inputs: tuple[str | None, ...]
    outputs: dict[str, Type]
    attributes: dict[str, Any] = field(repr=False)
    weights: NamedWeights = field(repr=False)


class Layers(Sequence[Layer]):
    """In running order. Index them by position or by name."""

    def __init__(self, graph: Graph) -> None:
        self._layers = [_layer(node) for node in graph.nodes]
        self._positions = {node.name: position for position, node in enumerate(graph.nodes)}

    def __getitem__(self, key: Any) -> Any:
        return self._layers[self.index(key) if isinstance(key, str) else key]

    def __len__(self) -> int:
        return len(self._layers)

    def __contains__(self, layer: object) -> bool:
        return layer in self._positions or layer in self._layers

    def __repr__(self) -> str:
        return f"<{len(self)} layers>"

    def index(self, layer: Any, *span: int) -> int:
        """The position of a layer, which may be given by name."""
        if not isinstance(layer, str):
            return self._layers.index(layer, *span)
        if layer not in self._positions:
            raise UnknownName(f"The model has no layer named {layer!r}.{did_you_mean(layer, self._positions)}")
        return self._positions[layer]


def _layer(node: Node) -> Layer:
    return Layer(
        node.name,
        node.op,
        node.layers[-1].type if node.layers else node.op,
        tuple(None if value is None else value.name for value in node.inputs),
        {value.name: value.type for value in node.outputs},
        dict(node.attributes),
        NamedWeights({value.name: value.weights for value in node.operands if value.weights}),
    )
