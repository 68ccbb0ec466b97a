"""Checking model text against its published JSON Schema, so that the two cannot drift apart.

Only the keywords that this schema uses are known. The `jsonschema` package would take longer than the rest of loading.
"""

import json
import math
from pathlib import Path
from typing import Any

from nnrun.graph.errors import ModelError, did_you_mean
from nnrun.graph.limits import LIMITS

SCHEMA = json.loads(Path(__file__).with_name("model-text.schema.json").read_bytes())
DTYPES = SCHEMA["$defs"]["dtype"]["enum"]
#: Of objects and arrays. A body within a body takes five.
MAX_DEPTH = 5 * LIMITS["nesting"].highest + 20

_KINDS = {
    type(None): {"null"},
    bool: {"boolean"},
    int: {"integer", "number"},
    float: {"number"},
    str: {"string"},
    list: {"array"},
    dict: {"object"},
}


def check(data: Any, schema: Any = SCHEMA, path: tuple[str | int, ...] = ()) -> None:
    """Raise a ModelError that says where the first fault is."""
    if "$ref" in schema:
        schema = SCHEMA["$defs"][schema["$ref"].removeprefix("#/$defs/")]
    if problem := _problem(data, schema) or (len(path) > MAX_DEPTH and "is nested too deeply"):
        place = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path[:20])
        raise ModelError(f"{place.lstrip('.') or 'the text'} {problem.rstrip('.')}")
    if isinstance(data, list):
        for index, item in enumerate(data):
            check(item, schema.get("items", {}), (*path, index))
    elif isinstance(data, dict):
        known, others = schema.get("properties", {}), schema.get("additionalProperties", {})
        for name, member in data.items():
            check(member, known.get(name, others), (*path, name))


def _problem(data: Any, schema: dict[str, Any]) -> str | None:
    kinds = schema.get("type")
    kinds = [kinds] if isinstance(kinds, str) else kinds
    kind = int if isinstance(data, float) and data.is_integer() else type(data)  # to JSON, 2.0 is 2
    if kinds and _KINDS[kind].isdisjoint(kinds):
        return f"must be of type {' or '.join(kinds)}, not {json.dumps(data):.40}"
    if "enum" in schema and data not in schema["enum"]:
        return f"must be one of {', '.join(map(str, schema['enum']))}, not {json.dumps(data):.40}"
    match data:
        case float() if not math.isfinite(data):
            return "is too large a number"
        case int() | float() if not schema.get("minimum", data) <= data <= schema.get("maximum", data):
            return f"is out of range: {data}"
        case list() if len(data) > schema.get("maxItems", math.inf):
            return f"has more than {schema['maxItems']} items"
        case dict():
            return _problem_with_members(data, schema)
    return None


def _problem_with_members(data: dict[str, Any], schema: dict[str, Any]) -> str | None:
    if schema.get("additionalProperties") is False:
        for name in data:
            if name not in schema["properties"]:
                return f"has the unknown member {name!r}.{did_you_mean(name, schema['properties'])}"
    for name in schema.get("required", ()):
        if name not in data:
            return f"lacks the member {name!r}"
    if not schema.get("minProperties", 0) <= len(data) <= schema.get("maxProperties", math.inf):
        return f"must have exactly one of the members {', '.join(schema['properties'])}"
    return None
