"""Legacy graphs: from layers to nodes, with their blobs and names."""

import math

from nnrun.graph import Graph, TensorType, Value, format_shape
from nnrun.graph.errors import ModelError, UnsupportedError
from nnrun.graph.names import Names
from nnrun.importers.ir.document import Element, Port, XmlLayer, attribute, in_running_order, read_layers
from nnrun.importers.ir.elements import bytes_needed, canonical
from nnrun.importers.ir.legacy.table import LEGACY
from nnrun.importers.ir.metadata import subtract_means
from nnrun.importers.ir.reader import Reader, of_type
from nnrun.importers.ir.table import convert
from nnrun.ops import Emitter

BLOBS = ("blobs/*", "weights", "biases")


class LegacyReader(Reader):
    def main_graph(self, root: Element) -> Graph:
        _spell_out_precisions(root)
        g, layers = Emitter(), read_layers(root)
        # Names and outputs are settled first, since feeding the open ports adds layers.
        ends = [port for layer in layers for port in _by_id(layer).outputs if not port.used]
        if not ends:
            raise ModelError("Every output port of the model feeds a layer, so it has no output.")
        layers = _feeding_open_ports(layers) + layers
        names = Names()
        inputs = {x: g.input(names.fresh(x.name), self.parameter_type(x)) for x in of_type(layers, "input")}
        values = self._emit(g, layers, dict(zip(inputs, subtract_means(g, root, inputs, self.weights))))
        names = Names()
        return g.finish({names.fresh(port.layer_name): values[port] for port in ends if port in values})

    def emit(self, g: Emitter, layers: list[XmlLayer], arguments: dict[int, Value]) -> dict[int, Value]:
        """Emit a body that has been given Input and Result layers."""
        results = of_type(layers, "result")
        others = [_by_id(layer) for layer in layers if layer not in results]
        values = self._emit(g, others, {layer: arguments[layer.id] for layer in layers if layer.id in arguments})
        return {layer.id: _operands(layer, values)[0] for layer in results}

    def blob(self, g: Emitter, layer: XmlLayer, tag: str, shape: tuple[int, ...] | None = None) -> Value | None:
        """A layer's weights, biases or custom data, if it has them. Without a `shape` they are a vector."""
        element = next((part for path in BLOBS for part in layer.element.iterfind(path) if part.tag == tag), None)
        if element is None or not attribute(element, "size", int):
            return None
        type, size = canonical(attribute(element, "precision", str)), attribute(element, "size", int)
        shape = (size * 8 // bytes_needed(type, 8),) if shape is None else shape
        if size != bytes_needed(type, math.prod(shape)):
            raise ModelError(f"The {tag} of {layer} have {size:,} bytes, which is not {format_shape(shape)} of {type}.")
        weights = self.weights.weights(type, shape, attribute(element, "offset", int), size, layer)
        return g.constant(weights, name="" if tag == "custom" else f"{layer.name}/{tag}")

    def required_blob(self, g: Emitter, layer: XmlLayer, tag: str, shape: tuple[int, ...] | None = None) -> Value:
        value = self.blob(g, layer, tag, shape)
        if value is None:
            raise ModelError(f"There is no <{tag}> blob on {layer}.")
        return value

    def _emit(self, g: Emitter, layers: list[XmlLayer], arguments: dict[XmlLayer, Value]) -> dict[Port, Value]:
        values: dict[Port, Value] = {}
        for layer in in_running_order(layers):
            if layer in arguments:
                values |= dict.fromkeys(layer.outputs, arguments[layer])
                continue
            for port, value in zip(layer.outputs, self._convert(g, layer, _operands(layer, values))):
                values[port] = value
                value.name = value.name or port.layer_name
                value.aliases += (port.layer_name,) if value.name != port.layer_name else ()
                if value.producer and not value.tensor.is_static:  # as when the weights are missing
                    value.type = port.declared
        return values

    def _convert(self, g: Emitter, layer: XmlLayer, inputs: list[Value]) -> list[Value]:
        """The ports are a check on every layer: one that nnrun understands in another way must not run."""
        emitted = len(g.nodes)
        results = convert(g, layer, inputs, LEGACY.find(layer.type), self)
        for port, value in zip(layer.outputs, results):
            found = value.tensor.dims
            if value.tensor.is_static and port.dims and found != port.dims and (found, port.dims) != ((), (1,)):
                del g.nodes[emitted:]
                problem = f"its attributes give {format_shape(found)}, but its port says {format_shape(port.dims)}"
                with g.standing_for(layer.origin):
                    types: list[TensorType] = [port.declared for port in layer.outputs]
                    return g.placeholder(
                        f"openvino.{layer.type}", inputs, layer.attributes, types, UnsupportedError(problem)
                    )
        return results


def _by_id(layer: XmlLayer) -> XmlLayer:
    for ports in (layer.inputs, layer.outputs):
        ports.sort(key=lambda port: port.id)
    return layer


def _operands(layer: XmlLayer, values: dict[Port, Value]) -> list[Value]:
    for port in layer.inputs:
        if port.source not in values:
            raise ModelError(f"Nothing feeds port {port.id} of {layer}.")
    return [values[port.source] for port in layer.inputs if port.source]


def _feeding_open_ports(layers: list[XmlLayer]) -> list[XmlLayer]:
    """An Input layer for each port that no edge leads to, which is how the oldest files declare their inputs."""
    added = []
    for port in (port for layer in layers for port in layer.inputs if port.source is None):
        layer = XmlLayer(-1, f"{port.layer.name}/input", "Input", "", {}, port.layer.element)
        port.source = Port(0, port.dims, port.precision, (), layer)
        layer.outputs.append(port.source)
        added.append(layer)
    return added


def _spell_out_precisions(root: Element) -> None:
    """Give each blob and port its own precision. FP16 remains only as the way in which blobs are stored."""
    for layer in root.iterfind(".//layers/layer"):
        ports = [*layer.iterfind("output/port"), *layer.iterfind("input/port")]
        # A Const's blob is its output, whatever the rest of the net is made of.
        owners = [layer, *ports[:1], root] if layer.get("type", "").lower() == "const" else [layer, root, *ports[:1]]
        stated = [owner.get("precision", "") for owner in owners]
        inherited = next((precision for precision in stated if precision.upper() not in ("", "MIXED")), "FP32")
        for part in (*ports, *(blob for path in BLOBS for blob in layer.iterfind(path))):
            precision = part.get("precision") or inherited
            part.set("precision", "FP32" if part in ports and precision.upper() == "FP16" else precision)
