"""The XML of every IR version, as layers whose ports are linked."""

import re
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from lxml import etree

from nnrun.graph import Dim, Layer, Shape, TensorType
from nnrun.graph.errors import ModelError
from nnrun.graph.limits import require_within
from nnrun.importers.ir.attributes import REQUIRED, parse_attribute
from nnrun.importers.ir.elements import element_type, is_element_type
from nnrun.importers.source import Source

Element: TypeAlias = etree._Element


@dataclass(eq=False)
class Port:
    id: int
    dims: Shape
    precision: str
    names: tuple[str, ...]
    layer: "XmlLayer" = field(repr=False)
    #: Of an input: the output that feeds it.
    source: "Port | None" = field(default=None, repr=False)
    #: Of an output: whether an edge leaves it.
    used: bool = False

    @property
    def declared(self) -> TensorType:
        return TensorType(element_type(self.precision) if is_element_type(self.precision) else None, self.dims)

    @property
    def layer_name(self) -> str:
        """What an output is called when it has no tensor name."""
        outputs = self.layer.outputs
        return self.layer.name if len(outputs) == 1 else f"{self.layer.name}.{outputs.index(self)}"


@dataclass(eq=False)
class XmlLayer:
    id: int
    name: str
    type: str
    version: str
    #: The text of each attribute in <data>, with `_` in place of `-` and `.` in its name.
    attributes: dict[str, str]
    element: Element = field(repr=False)
    inputs: list[Port] = field(default_factory=list)
    outputs: list[Port] = field(default_factory=list)

    def __str__(self) -> str:
        return f"layer {self.name!r} ({self.type})"

    @property
    def origin(self) -> Layer:
        return Layer(self.name, self.type)

    @property
    def opset(self) -> int | None:
        """None for a custom layer."""
        match = re.fullmatch(r"opset(\d{1,9})", self.version)
        return int(match[1]) if match else None

    def get(self, name: str, kind: Any, default: Any = REQUIRED) -> Any:
        """An attribute as `kind`: one of attributes.PARSERS, or a Literal of lower-case words."""
        return parse_attribute(self.attributes, name, kind, default, owner=self)


def parse(source: Source) -> Element:
    """The <net> element."""
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    try:
        root = etree.fromstring(bytes(source.data), parser)
    except etree.XMLSyntaxError as error:
        raise ModelError(f"{source.name} is not well-formed XML: {error.msg}. Is it damaged or cut off?") from None
    if root.tag not in ("net", "Net"):
        raise ModelError(f"{source.name} is XML, but no OpenVINO IR: it starts with <{root.tag}>, not with <net>.")
    if root.getroottree().docinfo.internalDTD is not None:
        raise ModelError(f"{source.name} has a <!DOCTYPE>, which could define entities. IR needs none: remove it.")
    return root


def attribute(element: Element, name: str, kind: Any, default: Any = REQUIRED) -> Any:
    """As `XmlLayer.get`, for any element."""
    return parse_attribute(element.attrib, name, kind, default, owner=f"<{element.tag}> on line {element.sourceline}")


def child(element: Element, tag: str) -> Element:
    found = element.find(tag)
    if found is None:
        raise ModelError(f"<{element.tag}> on line {element.sourceline} has no <{tag}>.")
    return found


def split_names(text: str) -> tuple[str, ...]:
    return tuple(name.replace("\\,", ",") for name in re.split(r"(?<!\\),", text) if name)


def read_layers(graph: Element) -> list[XmlLayer]:
    """The layers of a <net> or a body in document order, linked by its edges."""
    require_within("nodes", len(child(graph, "layers")))
    require_within("nesting", sum(1 for _ in graph.iterancestors("layer")))
    layers: dict[int, XmlLayer] = {}
    for layer in map(_read_layer, child(graph, "layers").iterchildren("layer")):
        if layers.setdefault(layer.id, layer) is not layer:
            raise ModelError(f"The id {layer.id} belongs to both {layers[layer.id]} and {layer}.")
    starts = {(layer.id, port.id): port for layer in layers.values() for port in layer.outputs}
    ends = {(layer.id, port.id): port for layer in layers.values() for port in layer.inputs}
    for edge in graph.iterfind("edges/edge"):
        start, end = _port_at(edge, "from", starts), _port_at(edge, "to", ends)
        if end.source not in (None, start):
            raise ModelError(f"Two edges lead to port {end.id} of {end.layer}.")
        end.source, start.used = start, True
    return list(layers.values())


def in_running_order(wanted: list[XmlLayer]) -> list[XmlLayer]:
    """These layers and all that feed them, each after its sources. An order that already runs is kept."""
    order: list[XmlLayer] = []
    finished: dict[XmlLayer, bool] = {}
    stack = [(layer, False) for layer in reversed(wanted)]
    while stack:
        layer, sources_done = stack.pop()
        if sources_done:
            finished[layer] = True
            order.append(layer)
        elif layer not in finished:
            finished[layer] = False
            stack.append((layer, True))
            stack += [(port.source.layer, False) for port in reversed(layer.inputs) if port.source]
        elif not finished[layer]:
            raise ModelError(f"The edges form a cycle through {layer}.")
    return order


def _read_layer(element: Element) -> XmlLayer:
    # The oldest files name the element after the type: <pooling_data>, <crop-data>.
    data: Any = next((part for part in element if str(part.tag).endswith("data")), {})
    attributes = {name.replace("-", "_").replace(".", "_"): text for name, text in data.items()}
    id, type = attribute(element, "id", int), attribute(element, "type", str)
    layer = XmlLayer(id, element.get("name") or f"{type}_{id}", type, element.get("version", ""), attributes, element)
    layer.inputs = [_read_port(port, layer) for port in element.iterfind("input/port")]
    layer.outputs = [_read_port(port, layer) for port in element.iterfind("output/port")]
    return layer


def _read_port(port: Element, layer: XmlLayer) -> Port:
    try:
        sizes = [int(dim.text or "") for dim in port.iterchildren("dim")]
    except ValueError:
        raise ModelError(f"A <dim> of {layer} is not a whole number.") from None
    dims = tuple(Dim() if size < 0 else size for size in sizes)
    return Port(attribute(port, "id", int), dims, port.get("precision", ""), split_names(port.get("names", "")), layer)


def _port_at(edge: Element, side: str, ports: dict[tuple[int, int], Port]) -> Port:
    layer, port = attribute(edge, f"{side}-layer", int), attribute(edge, f"{side}-port", int)
    if (layer, port) not in ports:
        raise ModelError(
            f"The edge on line {edge.sourceline} leads {side} port {port} of layer {layer}, which is absent."
        )
    return ports[layer, port]
