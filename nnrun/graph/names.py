"""Unique names for nodes and values."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeVar

from nnrun.graph.graph import Graph, Node, Value

Named = TypeVar("Named", Node, Value)


class Names:
    """Hands out names that have not been taken yet."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = set(taken)
        self._tries: Counter[str] = Counter()

    def fresh(self, wish: str) -> str:
        name = wish
        while name in self._taken:
            self._tries[wish] += 1
            name = f"{wish}_{self._tries[wish]}"
        self._taken.add(name)
        return name


def name_everything(graph: Graph) -> None:
    """Give each node and value a name of its own. Names that are there already win over made-up ones."""
    # Backwards, so that of the nodes that make up one layer, the last gets the layer's name.
    nodes = graph.nodes[::-1]
    names = Names(node.name for node in nodes)
    unnamed_layers = {node.layers[-1].name for node in nodes if node.layers} - {node.name for node in nodes}
    for node in _without_own_name(nodes):
        layer = node.layers[-1].name if node.layers else ""
        wish = layer if layer in unnamed_layers else f"{layer}/{node.op}".lstrip("/")
        node.name = names.fresh(node.name or wish or node.op)
        unnamed_layers.discard(layer)

    values = graph.values()
    given = {value.name for value in values}
    for name, value in graph.outputs.items():
        if not value.name and name not in given:
            value.name = name
    names = Names([*(value.name for value in values), *graph.outputs])
    for value in _without_own_name(values):
        value.name = names.fresh(value.name or _default_name(value))


def _without_own_name(items: list[Named]) -> list[Named]:
    first = {item.name: item for item in reversed(items)}
    return [item for item in items if not item.name or first[item.name] is not item]


def _default_name(value: Value) -> str:
    if value.producer is None:
        return "constant" if value.weights else "input"
    outputs = value.producer.outputs
    return value.producer.name if len(outputs) == 1 else f"{value.producer.name}.{outputs.index(value)}"
