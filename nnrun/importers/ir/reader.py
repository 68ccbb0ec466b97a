"""Graphs of versions 10 and 11: from layers to nodes, with their names."""

import re
from dataclasses import dataclass

import numpy as np

from nnrun.graph import Dim, Graph, Shape, TensorType, Value
from nnrun.graph.errors import ModelError
from nnrun.graph.names import Names
from nnrun.importers.ir.document import Element, Port, XmlLayer, in_running_order, read_layers, split_names
from nnrun.importers.ir.elements import is_half
from nnrun.importers.ir.metadata import subtract_means
from nnrun.importers.ir.table import LAYERS, Converter, convert
from nnrun.importers.ir.weights import WeightsFile
from nnrun.ops import Emitter

FLOAT16 = np.dtype(np.float16)
NEWEST_OPSET = 17
#: Types that files marked "experimental" or "extension" before an opset took them in.
ADOPTED = re.compile("ExperimentalDetectron.*|GRUCell|RNNCell|Proposal")


def of_type(layers: list[XmlLayer], *types: str) -> list[XmlLayer]:
    return [layer for layer in layers if layer.type.lower() in types]


@dataclass
class Reader:
    weights: WeightsFile
    version: int

    def main_graph(self, root: Element) -> Graph:
        g, layers = Emitter(), read_layers(root)
        parameters, results = of_type(layers, "parameter"), of_type(layers, "result")
        if not results:
            raise ModelError("The model has no Result layer, and so no output.")
        inputs = {layer: self._input(g, layer) for layer in parameters}
        arguments = {layer.id: x for layer, x in zip(inputs, subtract_means(g, root, inputs, self.weights))}
        values, names = self.emit(g, layers, arguments), Names()
        return g.finish({names.fresh(self._output_name(y)): self._output(g, y, values[y.id]) for y in results})

    def _input(self, g: Emitter, layer: XmlLayer) -> Value:
        declared = self.parameter_type(layer)
        keeps_half = self._keeps_half(layer.outputs[0])
        x = g.input("", TensorType(FLOAT16, declared.dims) if keeps_half else declared)
        self._name(x, layer.outputs[0])
        with g.standing_for(layer.origin):
            return g.Cast(x, to=declared.dtype) if keeps_half else x

    def _output(self, g: Emitter, result: XmlLayer, y: Value) -> Value:
        if not self._keeps_half(_source(result.inputs[0])):
            return y
        with g.standing_for(result.origin):
            half = g.Cast(y, to=FLOAT16)
        half.name, half.aliases, y.name, y.aliases = y.name, y.aliases, "", ()
        return half

    def _keeps_half(self, port: Port) -> bool:
        """In version 10, FP16 inputs and outputs come with FP16 weights. From 11 on, they are asked for."""
        return self.version > 10 and is_half(port.precision)

    def parameter_type(self, layer: XmlLayer) -> TensorType:
        if len(layer.outputs) != 1:
            raise ModelError(f"There should be one output on {layer}.")
        declared = layer.outputs[0].declared
        return TensorType(layer.get("element_type", np.dtype, declared.dtype), layer.get("shape", Shape, declared.dims))

    def emit(self, g: Emitter, layers: list[XmlLayer], arguments: dict[int, Value]) -> dict[int, Value]:
        """Emit a net or a body. It takes the value of each Parameter and gives that of each Result, by layer id."""
        needed = set(in_running_order(of_type(layers, "result", "assign")))
        values: dict[Port, Value] = {}
        results: dict[int, Value] = {}
        for layer in in_running_order([layer for layer in layers if layer in needed]):
            inputs = [values[_source(port)] for port in layer.inputs]
            match layer.type.lower(), inputs:
                case "parameter", _ if layer.id in arguments:
                    values |= dict.fromkeys(layer.outputs, arguments[layer.id])
                case "result", [value]:
                    results[layer.id] = value
                case "parameter", _:
                    raise ModelError(f"The port map of its body gives {layer} no value.")
                case "result", _:
                    raise ModelError(f"There should be one input on {layer}.")
                case _:
                    for port, value in zip(layer.outputs, convert(g, layer, inputs, _converter(layer), self)):
                        values[port] = value
                        self._name(value, port)
                        self._fill_in_type(value, port)
        return results

    def _names(self, port: Port) -> tuple[str, ...]:
        return (*port.names, port.layer_name) if self.version == 10 or not port.names else port.names

    def _name(self, value: Value, port: Port) -> None:
        names = self._names(port)
        value.name = value.name or _preferred(names, port.layer_name)
        value.aliases = tuple(name for name in dict.fromkeys(value.aliases + names) if name != value.name)

    def _output_name(self, result: XmlLayer) -> str:
        port = _source(result.inputs[0])
        names = split_names(result.element.get("output_names", "")) or self._names(port)
        return _preferred(names, result.name.removesuffix("/sink_port_0"), port.layer_name)

    def _fill_in_type(self, value: Value, port: Port) -> None:
        """A port's sizes may be stale, so they count only if missing weights leave no other way to know them."""
        inferred = value.tensor
        if inferred.is_static or value.producer is None:
            return
        dims = inferred.dims
        if self.weights.problem:
            dims = port.dims
        elif dims is None and port.dims:  # no dims may also mean an unknown rank
            dims = tuple(Dim() for _ in port.dims)
        value.type = TensorType(port.declared.dtype if inferred.dtype is None else inferred.dtype, dims)


def _preferred(names: tuple[str, ...], *layer_names: str) -> str:
    """A tensor's main name: the one it shares with its layer, or else the one that OpenVINO shows."""
    return next((name for name in layer_names if name in names), min(names))


def _source(port: Port) -> Port:
    if port.source is None:
        raise ModelError(f"No edge leads to port {port.id} of {port.layer}.")
    return port.source


def _converter(layer: XmlLayer) -> Converter | None:
    opset = 6 if layer.opset is None and ADOPTED.fullmatch(layer.type) else layer.opset
    # A later opset may have revised the type, so its layers are unknown ones.
    return None if opset is None or opset > NEWEST_OPSET else LAYERS.find(layer.type, opset)
