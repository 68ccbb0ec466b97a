"""Walking ONNX's graphs, bodies and functions, and choosing what each node becomes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto

from nnrun.graph import OPSET, Graph, Layer, TensorType, Value
from nnrun.graph.errors import MissingWeightsError, ModelError, UnsupportedError
from nnrun.graph.names import Names
from nnrun.importers.onnx import schemas
from nnrun.importers.onnx.converters import STANDARD, find_converter
from nnrun.importers.onnx.order import captured_by, in_running_order
from nnrun.importers.onnx.tensors import Tensors, text
from nnrun.importers.onnx.types import read_dtype, read_type, without_sizes
from nnrun.importers.source import Source
from nnrun.ops import OPERATORS, Emitter
from nnrun.ops.evaluate import BAD_OPERANDS

OLDEST = 7
#: Of bodies and function calls within each other.
MAX_DEPTH = 32
#: Functions that call others twice over can make a small file stand for any number of nodes.
MAX_NODES = 2_000_000

Attributes = dict[str, AttributeProto]


def read_main_graph(model: ModelProto, source: Source) -> Graph:
    functions = {(f.domain or STANDARD, f.name, f.overload): f for f in model.functions}
    scope = Scope(File(Tensors(source), functions), opsets_of(model.opset_import))
    if not scope.opsets:
        raise ModelError(f"{source.name} names no opset: it is cut off, or is not an ONNX model.")
    for info in scope.read_constants(model.graph):
        scope.values[info.name] = scope.g.input(info.name, read_type(info.type))
    return scope.g.finish(dict(scope.read_results(model.graph)))


def opsets_of(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    opsets = {entry.domain or STANDARD: entry.version for entry in imports}
    if opsets.get(STANDARD, 0) > OPSET:
        raise UnsupportedError(
            f"The model uses ONNX opset {opsets[STANDARD]}, and this nnrun reads up to {OPSET}. "
            "Upgrade nnrun, or export the model with an older opset."
        )
    return opsets


@dataclass
class File:
    """What all scopes of a model share."""

    tensors: Tensors
    functions: dict[tuple[str, str, str], FunctionProto]
    layer_names: Names = field(default_factory=Names)
    nodes_read: int = 0


@dataclass
class Scope:
    """The names of one graph, body or function call."""

    file: File
    opsets: dict[str, int]
    g: Emitter = field(default_factory=Emitter)
    #: None is an optional input that a function's caller left out.
    values: dict[str, Value | None] = field(default_factory=dict)
    #: The types that the file states. They are often stale, so only placeholders get them.
    declared: dict[str, ValueInfoProto] = field(default_factory=dict)
    #: Inside a function: the layer that called it, and that layer's attributes.
    caller: Layer | None = None
    arguments: Attributes = field(default_factory=dict)
    depth: int = 0

    def nested(self, **changes: Any) -> "Scope":
        if self.depth == MAX_DEPTH:
            raise ModelError(f"bodies or functions are nested more than {MAX_DEPTH} deep, or a function calls itself")
        return replace(self, values={}, declared={}, depth=self.depth + 1, **changes)

    def find(self, name: str) -> Value | None:
        if name and name not in self.values:
            raise ModelError(f"The tensor {name!r} is used, but is no input, initializer or output of a layer.")
        return self.values.get(name) if name else None

    def read_constants(self, graph: GraphProto) -> list[ValueInfoProto]:
        """Read the initializers, and give the inputs that are not among them."""
        weights = {tensor.name: self.file.tensors.dense(tensor) for tensor in graph.initializer}
        weights |= {tensor.values.name: self.file.tensors.sparse(tensor) for tensor in graph.sparse_initializer}
        self.values |= {name: self.g.constant(item, name=name) for name, item in weights.items()}
        return [info for info in graph.input if info.name not in weights]

    def read_results(self, graph: GraphProto) -> list[tuple[str, Value]]:
        """Read the nodes, and give the outputs."""
        self.declared = {info.name: info for info in (*graph.value_info, *graph.output)}
        for node in in_running_order(graph.node):
            self.read_node(node)
        return [(info.name, self.result(info.name)) for info in graph.output]

    def result(self, name: str) -> Value:
        value = self.find(name)
        if value is None:
            raise ModelError(f"The output {name!r} has no value.")
        return value

    def read_node(self, node: NodeProto) -> None:
        self.file.nodes_read += 1
        if self.file.nodes_read > MAX_NODES:
            raise ModelError(f"The model has more than {MAX_NODES:,} nodes, once its functions are expanded.")
        wish = node.name or next(filter(None, node.output), node.op_type)
        layer = self.caller or Layer(self.file.layer_names.fresh(wish), node.op_type)
        try:
            with self.g.standing_for(layer):
                results = self.convert(node)
            if any(node.output[len(results) :]):
                raise ModelError(f"it has {len(node.output)} outputs, but the operator gives {len(results)}")
        except (ModelError, *BAD_OPERANDS) as error:
            if self.caller:
                raise
            raise ModelError(f"In layer {layer.name!r} ({layer.type}): {str(error).rstrip('.')}.") from error
        for name, value in zip(node.output, results):
            self.values[name] = value
            # A function's own names would clash with those of its other calls.
            if name and not self.caller:
                value.name, value.aliases = (value.name, (*value.aliases, name)) if value.name else (name, ())

    def convert(self, node: NodeProto) -> list[Value]:
        domain, op = node.domain or STANDARD, node.op_type
        name, inputs, attributes = f"{domain}.{op}", [self.find(x) for x in node.input], self.attributes_of(node)
        if name in OPERATORS:  # the user's
            inputs, read = self.operands(name, inputs, attributes)
            return self.g.emit(name, inputs, read, len(node.output))
        if function := self.file.functions.get((domain, op, node.overload)):
            return self.call(function, inputs, attributes)
        try:
            results, obstacle = self.convert_known(node, inputs, attributes), None
        except (UnsupportedError, MissingWeightsError) as error:
            results, obstacle = None, error
        if results is not None:
            return results
        types = [read_type(self.declared[y].type) if y in self.declared else TensorType() for y in node.output]
        return self.g.placeholder(name, *self.operands(name, inputs, attributes), types, obstacle)

    def convert_known(self, node: NodeProto, inputs: list[Value | None], attributes: Attributes) -> list[Value] | None:
        domain, op = node.domain or STANDARD, node.op_type
        name, version = f"{domain}.{op}", self.opsets.get(domain, 1)
        if domain == STANDARD and domain not in self.opsets:
            raise ModelError("the model names no opset for the standard operators")
        converter, schema = find_converter(name, version), schemas.find_schema(domain, op, version)
        if domain == STANDARD and version < OLDEST and schemas.changed_between(op, version, OLDEST):
            raise UnsupportedError(f"in its form of opset {version}; onnx.version_converter can upgrade the model")
        if not converter:
            # ONNX Runtime's optimiser writes LayerNormalization into models whose opset does not have it yet.
            schema = schema or schemas.find_schema(domain, op, OPSET)
        if schema:
            schemas.check_attributes(schema, attributes)
        if not converter and not (schema and op in OPERATORS):
            if not schemas.has_function(schema):
                return None
            return self.call(schemas.function_of(schema, node, attributes, inputs), inputs, attributes)

        inputs, read = self.operands(name, inputs, attributes)
        read |= {key: read_dtype(read[key]) for key in schemas.DTYPE_ATTRIBUTES & read.keys()}
        read = {key: value for key, value in read.items() if value is not None}
        # Unused outputs at the end need not be computed, except where their number is itself an attribute.
        count = len(node.output) if op == "Split" else max((i + 1 for i, y in enumerate(node.output) if y), default=1)
        return converter.apply(self.g, op, inputs, read, count) if converter else self.g.emit(op, inputs, read, count)

    def attributes_of(self, node: NodeProto) -> Attributes:
        """With those that refer to a function's arguments filled in, or dropped where it was given none."""
        found = {a.name: self.arguments.get(a.ref_attr_name) if a.ref_attr_name else a for a in node.attribute}
        return {name: attribute for name, attribute in found.items() if attribute is not None}

    def operands(
        self, name: str, inputs: list[Value | None], attributes: Attributes
    ) -> tuple[list[Value | None], dict[str, Any]]:
        """A node's inputs and attributes in the graph's terms: what its bodies capture becomes further inputs."""
        outer = {x: self.find(x) for x in captured_by(list(attributes.values()))}
        read = {key: self.read_attribute(attribute, name, outer) for key, attribute in attributes.items()}
        captures = [value for value in outer.values() if value and not value.weights]
        if name in ("ai.onnx.Loop", "ai.onnx.Scan", "ai.onnx.SequenceMap"):
            read["captures"] = len(captures)
        omitted = [None] * (2 - len(inputs)) if name == "ai.onnx.Loop" else []
        inputs = [*inputs, *omitted, *captures]
        while inputs and inputs[-1] is None:
            inputs.pop()
        return inputs, read

    def read_attribute(self, attribute: AttributeProto, op: str, outer: dict[str, Value | None]) -> Any:
        match attribute.type:
            case AttributeProto.INT:
                return attribute.i
            case AttributeProto.FLOAT:
                return attribute.f
            case AttributeProto.STRING:
                return text(attribute.s)
            case AttributeProto.INTS:
                return tuple(attribute.ints)
            case AttributeProto.FLOATS:
                return tuple(attribute.floats)
            case AttributeProto.STRINGS:
                return tuple(map(text, attribute.strings))
            case AttributeProto.TENSOR | AttributeProto.SPARSE_TENSOR:
                tensors, is_dense = self.file.tensors, attribute.type == AttributeProto.TENSOR
                weights = tensors.dense(attribute.t) if is_dense else tensors.sparse(attribute.sparse_tensor)
                return weights if op == "ai.onnx.Constant" else weights.array()
            case AttributeProto.TYPE_PROTO:
                return read_type(attribute.tp)
            case AttributeProto.GRAPH:
                return self.nested(g=Emitter()).read_body(attribute.g, op, outer)
        kind = AttributeProto.AttributeType.Name(attribute.type)
        raise ModelError(f"its attribute {attribute.name!r} is of the kind {kind}, which nnrun does not read")

    def read_body(self, graph: GraphProto, op: str, outer: dict[str, Value | None]) -> Graph:
        """A closed graph. Its inputs state no sizes, which may change with the iteration or with the model's inputs."""
        for index, info in enumerate(self.read_constants(graph)):
            declared = read_type(info.type)
            if op == "ai.onnx.Loop" and index < 2:
                value = self.g.input(info.name, TensorType(np.dtype(bool if index else np.int64), ()))
                is_vector = isinstance(declared, TensorType) and declared.dims == (1,)
                self.values[info.name] = self.g.Reshape(value, [1]) if is_vector else value
            else:
                self.values[info.name] = self.g.input(info.name, without_sizes(declared, keep_rank=False))
        for name, source in outer.items():
            if source and source.weights:
                source = self.g.constant(source.weights, name=name)
            elif source:
                source = self.g.input(name, without_sizes(source.type, keep_rank=True))
            self.values.setdefault(name, source)  # a branch may have its own tensor under a name that the other takes
        names = Names()
        return self.g.finish({names.fresh(name): value for name, value in self.read_results(graph)})

    def call(self, function: FunctionProto, inputs: Sequence[Value | None], attributes: Attributes) -> list[Value]:
        """Emit a function's body in place."""
        defaults = {attribute.name: attribute for attribute in function.attribute_proto}
        if unread := attributes.keys() - {*function.attribute, *defaults}:
            raise ModelError(f"the function {function.name} has no attribute {min(unread)!r}")
        if any(inputs[len(function.input) :]):
            raise ModelError(f"it has {len(inputs)} inputs, but the function takes {len(function.input)}")
        opsets = self.opsets | opsets_of(function.opset_import)
        scope = self.nested(opsets=opsets, caller=self.g.layers[-1], arguments=defaults | attributes)
        scope.values = {name: self.find(name) for name in captured_by(list(attributes.values()))}
        scope.values |= dict.fromkeys(function.input) | dict(zip(function.input, inputs))
        for node in in_running_order(function.node):
            scope.read_node(node)
        # A body may leave out optional outputs that its caller does not ask for.
        produced = [index for index, name in enumerate(function.output) if scope.values.get(name)]
        return [scope.values.get(name) or Value() for name in function.output[: max(produced, default=-1) + 1]]
