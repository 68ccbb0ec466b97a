"""The layers and edges of the XML file, from a lowered graph."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from typing import Any, TypeAlias

from lxml import etree

from nnrun.exporters.ir.constants import BinFile
from nnrun.exporters.ir.elements import element_type, precision
from nnrun.exporters.ir.table import PREFIX
from nnrun.graph import Graph, Node, TensorType, Value, Weights, is_float, is_known
from nnrun.graph.names import Names

Element: TypeAlias = etree._Element
#: A layer's id, and the id of one of its ports.
Port: TypeAlias = tuple[int, int]


def add(parent: Element, tag: str, attributes: dict[str, Any] | None = None) -> Element:
    return etree.SubElement(parent, tag, {name: _text(value) for name, value in (attributes or {}).items()})


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(_text, value))
    return str(value).lower() if isinstance(value, bool) else str(value)


def _shape(tensor: TensorType) -> Any:
    return "..." if tensor.dims is None else tuple(size if is_known(size) else "?" for size in tensor.dims)


def _escaped(names: Sequence[str]) -> str:
    return ",".join(name.replace(",", "\\,") for name in names)


class Writer:
    """Writes one graph: the model's own, whose tensors have public names, or a body."""

    def __init__(
        self, parent: Element, graph: Graph, weights: BinFile, version: int, named: Iterable[str] = ()
    ) -> None:
        self.graph, self.weights, self.version, self.is_main = graph, weights, version, parent.tag == "net"
        self.layers, self.edges = add(parent, "layers"), add(parent, "edges")
        self.ports: dict[Value, Port] = {}
        self.ids: Iterator[int] = count(len(graph.inputs) + len(graph.outputs))
        public = [*(value.name for value in graph.inputs), *graph.outputs]
        self.layer_names = Names(public)
        #: The inner tensors' names that are yet to be written. Those that lowering made up are not among them.
        self.tensor_names = set(named) - set(public)
        #: The output that each value is the port of. Version 10 knows an output only by its layer's name.
        self.published = {
            value: name
            for name, value in reversed(graph.outputs.items())
            if value.producer and value.producer.op.startswith(PREFIX)
            if version > 10 or len(value.producer.outputs) == 1
        }

    def write(self) -> None:
        for id, value in enumerate(self.graph.inputs):
            data = {"shape": _shape(value.tensor), "element_type": element_type(value.tensor.dtype)}
            self._name(self._layer("Parameter-1", value.name, [], [value], data, id), [value], value.name)
        for value in self.graph.constants():
            assert value.weights
            self._constant(value, value.weights)
        for node in self.graph.nodes:
            self._node(node)
        for id, (name, value) in enumerate(self.graph.outputs.items(), len(self.graph.inputs)):
            self._result(id, name, value)
        # Last, because OpenVINO must have met a variable's ReadValue by then.
        for node in self.graph.nodes:
            if node.op == "WriteState":
                name, data = self.layer_names.fresh(node.name), {"variable_id": node.attributes["variable"]}
                self._layer("Assign-6", name, node.operands, [_like(node.outputs[0])], data)

    def _constant(self, value: Value, weights: Weights) -> None:
        narrow = weights.stored_dtype != weights.dtype
        stored = Value(type=TensorType(weights.stored_dtype, weights.shape)) if narrow else value
        data = {"element_type": element_type(weights.stored_dtype), "shape": weights.shape} | self.weights.add(weights)
        layer = self._layer("Const-1", self.layer_names.fresh(value.name + "_compressed" * narrow), [], [stored], data)
        if narrow:
            layer = self._convert(self.layer_names.fresh(value.name), stored, value)
            if self.version > 10 and is_float(weights.stored_dtype):
                add(add(layer, "rt_info"), "attribute", {"name": "decompression", "version": 0})

    def _node(self, node: Node) -> None:
        kind, data, result = node.op.removeprefix(PREFIX), node.attributes, node.outputs[0]
        if node.op == "WriteState":
            self.ports[result] = self.ports[node.operands[0]]
            return
        if node.op == "ReadState":
            kind, data = "ReadValue-6", {"variable_id": data["variable"]}
            data |= {"variable_type": element_type(result.tensor.dtype), "variable_shape": _shape(result.tensor)}
        name = self.published.get(result)
        if name is None or (self.version > 10 and name != node.name):
            name = self.layer_names.fresh(node.name.replace(node.op, kind.partition("-")[0]))
        self._name(self._layer(kind, name, node.operands, node.outputs, data), node.outputs)

    def _result(self, id: int, name: str, value: Value) -> None:
        bears_name = self.published.get(value) == name or (value.name == name and value in self.graph.inputs)
        if self.is_main and not bears_name:
            source, value = value, _like(value)
            self._name(self._copy(name, source, value), [value], name)
        self._layer("Result-1", self.layer_names.fresh(f"{name}/sink_port_0"), [value], [], {}, id)

    def _copy(self, name: str, source: Value, result: Value) -> Element:
        if self.version == 10 and source.tensor.dtype == "int64":  # OpenVINO 2021.4 would drop a Convert and its name
            return self._layer("Maximum-1", name, [source, source], [result], {"auto_broadcast": "numpy"})
        return self._convert(name, source, result)

    def _convert(self, name: str, source: Value, result: Value) -> Element:
        return self._layer(
            "Convert-1", name, [source], [result], {"destination_type": element_type(result.tensor.dtype)}
        )

    def _name(self, layer: Element, values: Sequence[Value], public: str = "") -> None:
        """Name the output ports. OpenVINO shows the alphabetically first name, so a public one must stay first."""
        for port, value in zip(layer.iterfind("output/port"), values if self.is_main else ()):
            first = public or self.published.get(value, "")
            others = [name for name in dict.fromkeys((value.name, *value.aliases)) if name > first]
            others = [name for name in others if name in self.tensor_names]
            self.tensor_names.difference_update(others)
            # A backslash at the end of a name would escape the comma after it.
            names = sorted([first, *others] if first else others, key=lambda name: name.endswith("\\"))
            if names:
                port.set("names", _escaped(names))

    def _layer(
        self,
        kind: str,
        name: str,
        inputs: Sequence[Value],
        outputs: Sequence[Value],
        data: dict[str, Any],
        id: int | None = None,
    ) -> Element:
        """In `data`, a Graph is a body, a list has the (tag, attributes) of a map's entries, and the rest is text."""
        id, (type, opset) = next(self.ids) if id is None else id, kind.split("-")
        layer = add(self.layers, "layer", {"id": id, "name": name, "type": type, "version": f"opset{opset}"})
        if plain := {key: value for key, value in data.items() if not isinstance(value, Graph | list)}:
            add(layer, "data", plain)
        self._ports(layer, "input", inputs, 0)
        self._ports(layer, "output", outputs, len(inputs))
        for port, value in enumerate(inputs):
            ends = (*self.ports[value], id, port)
            add(self.edges, "edge", dict(zip(("from-layer", "from-port", "to-layer", "to-port"), ends)))
        self.ports |= {value: (id, port) for port, value in enumerate(outputs, len(inputs))}
        for key, value in data.items():
            if isinstance(value, Graph):
                Writer(add(layer, key), value, self.weights, self.version).write()
            elif isinstance(value, list):
                entries = add(layer, key)
                for entry in value:
                    add(entries, *entry)
        return layer

    def _ports(self, layer: Element, side: str, values: Sequence[Value], first: int) -> None:
        if not values:
            return
        ports = add(layer, side)
        for id, value in enumerate(values, first):
            port = add(ports, "port", {"id": id, "precision": precision(value.tensor.dtype)})
            # The sizes are only hints, and OpenVINO 2021.4 refuses the -1 that stands for an unknown one.
            for size in (value.tensor.dims or ()) if self.version > 10 or value.tensor.is_static else ():
                add(port, "dim").text = str(size if is_known(size) else -1)


def _like(value: Value) -> Value:
    return Value(type=value.type)
