"""Graphs as ONNX's messages."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, NodeProto, ValueInfoProto, helper, numpy_helper

from nnrun.exporters.onnx.schemas import dtype_number, find_schema, tensor_name, type_name, type_proto
from nnrun.exporters.onnx.spelling import spell
from nnrun.graph import SMALL, Graph, Node, Type, Value, Weights
from nnrun.graph.errors import UnsupportedError
from nnrun.graph.names import Names
from nnrun.ops import require_sound


class Writer:
    """Writes one model. A name is unique across all its graphs, and all constants lie in the main one."""

    def __init__(self, opset: int) -> None:
        self.opsets = {"": opset}
        #: What the file is to hold under each name.
        self.initializers: dict[str, Weights] = {}
        self._constants: dict[Weights, str] = {}
        self._casts: list[NodeProto] = []
        self._names, self._node_names = Names(), Names()

    def main_graph(self, graph: Graph, name: str, output_types: list[Type]) -> GraphProto:
        self._names = Names([*(x.name for x in graph.inputs), *graph.outputs])
        for x in graph.inputs:
            if graph.outputs.get(x.name, x) is not x:
                raise UnsupportedError(f"ONNX cannot have an input and an output that are both named {x.name!r}.")
        proto = GraphProto(name=name, input=[_info(x.name, x.type) for x in graph.inputs])
        nodes = self._nodes(graph, {x: x.name for x in graph.inputs}, list(graph.outputs))
        proto.node.extend(self._casts + nodes)
        proto.output.extend(map(_info, graph.outputs, output_types))
        return proto

    def _body(self, graph: Graph, name: str, captures: list[str]) -> GraphProto:
        own = graph.inputs[: len(graph.inputs) - len(captures)]
        inputs, outputs = [self._names.fresh(x.name) for x in own], [self._names.fresh(y) for y in graph.outputs]
        return GraphProto(
            name=name,
            input=[_info(name, x.type) for name, x in zip(inputs, own)],
            node=self._nodes(graph, dict(zip(graph.inputs, inputs + captures)), outputs),
            output=[_info(name, y.type) for name, y in zip(outputs, graph.outputs.values())],
        )

    def _nodes(self, graph: Graph, scope: dict[Value, str], outputs: list[str]) -> list[NodeProto]:
        results = list(zip(outputs, graph.outputs.values()))
        scope |= {y: name for name, y in reversed(results) if y.producer}
        nodes = [self._node(node, scope) for node in graph.nodes]
        for name, y in results:  # an input, a constant or a repeated output needs a node to give it its name
            if (source := self._name(y, scope)) != name:
                nodes.append(helper.make_node("Identity", [source], [name], self._node_names.fresh(name)))
        return nodes

    def _node(self, node: Node, scope: dict[Value, str]) -> NodeProto:
        spelling = spell(node, self.opsets[""])
        schema = spelling.schema
        self.opsets[schema.domain] = max(self.opsets.get(schema.domain, 0), schema.since)
        inputs, outputs, captures = (
            [self._name(x, scope) for x in values] for values in (spelling.inputs, node.outputs, spelling.captures)
        )
        proto = helper.make_node(schema.name, inputs, outputs, self._node_names.fresh(node.name))
        if schema.domain:
            proto.domain = schema.domain
        for name, value in spelling.attributes.items():
            value = self._body(value, name, captures) if isinstance(value, Graph) else value
            try:
                proto.attribute.append(_attribute(name, value, schema.attributes[name].type.value))
            except (TypeError, ValueError):  # an older opset makes attributes of some inputs, which may make no sense
                require_sound(node)
                raise
        return proto

    def _name(self, value: Value | None, scope: dict[Value, str]) -> str:
        if value is None:
            return ""
        if value not in scope:
            scope[value] = self._constant(value.weights, value.name) if value.weights else self._names.fresh(value.name)
        return scope[value]

    def _constant(self, weights: Weights, wish: str) -> str:
        if weights not in self._constants:
            name = self._constants[weights] = self._names.fresh(wish)
            if weights.stored_dtype == weights.dtype:
                self.initializers[name] = weights
            elif not self._stays_narrow(weights):
                self.initializers[name] = Weights(weights.dtype, weights.shape, weights.dtype, weights.array)
            else:
                stored, narrow = self._names.fresh(f"{name}.{weights.stored_dtype}"), weights.stored_dtype
                self.initializers[stored] = Weights(narrow, weights.shape, narrow, weights.read)
                cast = self._node_names.fresh(f"{name}/Cast")
                self._casts.append(helper.make_node("Cast", [stored], [name], cast, to=dtype_number(weights.dtype)))
        return self._constants[weights]

    def _stays_narrow(self, weights: Weights) -> bool:
        """Small constants do not, since other tools need to see a Resize's scales or a Clip's limits."""
        schema = find_schema("Cast", self.opsets[""])
        return (
            weights.size > SMALL and schema is not None and tensor_name(weights.stored_dtype) in schema.inputs[0].types
        )


def _info(name: str, type: Type) -> ValueInfoProto:
    return ValueInfoProto(name=name, type=type_proto(type) if type_name(type) else None)


def _attribute(name: str, value: Any, kind: Any) -> AttributeProto:
    if isinstance(value, np.dtype):
        value = dtype_number(value)
    elif kind == AttributeProto.TENSOR:
        value = numpy_helper.from_array(value.reshape(1) if value.ndim == 0 else value)
    elif kind == AttributeProto.TYPE_PROTO:
        value = type_proto(value)
    elif kind in (AttributeProto.FLOAT, AttributeProto.FLOATS):
        value = list(map(float, value)) if isinstance(value, Sequence) else float(value)
    return helper.make_attribute(name, value, attr_type=kind)
