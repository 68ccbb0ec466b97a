"""What ONNX's own schemas say about a node: which attributes it may have, and the function that defines it."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from onnx import AttributeProto, FunctionProto, NodeProto, defs

from nnrun.graph import Value
from nnrun.graph.errors import ModelError, UnsupportedError, did_you_mean
from nnrun.importers.onnx.converters import STANDARD
from nnrun.importers.onnx.types import type_proto

#: Attributes that hold the number of an element type.
DTYPE_ATTRIBUTES = frozenset(
    ["dtype", "output_datatype", "output_dtype", "output_type", "precision", "softmax_precision", "stash_type", "to"]
)


@cache
def find_schema(domain: str, op: str, version: int) -> Any:
    """None for an operator that this version of the domain does not have."""
    try:
        return defs.get_schema(op, version, "" if domain == STANDARD else domain)
    except (defs.SchemaError, TypeError):
        return None


def changed_between(op: str, old: int, new: int) -> bool:
    schema = find_schema(STANDARD, op, new)
    return schema is not None and schema.since_version > old


def check_attributes(schema: Any, attributes: dict[str, AttributeProto]) -> None:
    allowed = _attribute_types(schema)
    for name, attribute in attributes.items():
        if name not in allowed:
            hint = did_you_mean(name, allowed)
            raise ModelError(f"version {schema.since_version} of the operator has no attribute {name!r}.{hint}")
        if attribute.type != allowed[name]:
            found, needed = (AttributeProto.AttributeType.Name(kind) for kind in (attribute.type, allowed[name]))
            raise ModelError(f"its attribute {name!r} is {found}, and must be {needed}")


@cache
def _attribute_types(schema: Any) -> dict[str, Any]:
    return {name: attribute.type.value for name, attribute in schema.attributes.items()}


def has_function(schema: Any) -> bool:
    return schema is not None and (schema.has_function or schema.has_context_dependent_function)


def function_of(
    schema: Any, node: NodeProto, attributes: dict[str, AttributeProto], inputs: Sequence[Value | None]
) -> FunctionProto:
    """The body that the standard gives for this node, with the schema's defaults as its own."""
    if schema.has_function:
        body = schema.get_function_with_opset_version(max(schema.function_opset_versions))
    else:
        call = NodeProto(op_type=node.op_type, input=node.input, output=node.output)
        for name, attribute in attributes.items():
            call.attribute.append(attribute)
            call.attribute[-1].name = name
        types = [type_proto(value and value.type).SerializeToString() for value in inputs]
        version = max(schema.context_dependent_function_opset_versions)
        try:
            body = schema.get_context_dependent_function_with_opset_version(version, call.SerializeToString(), types)
        except Exception as error:  # each of ONNX's builders throws a kind of its own
            raise UnsupportedError(f"ONNX defines no body for it: {error}") from error
    function = FunctionProto.FromString(body)
    if not function.node:
        raise UnsupportedError("ONNX defines no body for these attributes and input types")
    function.attribute.extend(schema.attributes)
    function.attribute_proto.extend(a.default_value for a in schema.attributes.values() if a.default_value.name)
    return function
