"""JSON with a line for each input, constant and node, so that it can be read and diffed."""

import json
from typing import Any

#: The members whose items get a line each.
SPREAD = {"constants", "labels", "nodes", "properties", "spare_weights", "stages", "tuning"}


def readable(document: dict[str, Any]) -> str:
    # A name may hold half a surrogate pair, which UTF-8 cannot. Python's escape for it is also JSON's.
    return _spread(document, "").encode(errors="backslashreplace").decode() + "\n"


def _spread(data: dict[str, Any] | list[Any], indent: str) -> str:
    inner = indent + "  "
    if isinstance(data, list):
        lines, brackets = [_render(item, inner) for item in data], "[]"
    else:
        lists = SPREAD | {"inputs", "outputs"} if _is_graph(data) else SPREAD
        lines = [f"{_inline(key)}: {_render(item, inner, key in lists)}" for key, item in data.items()]
        brackets = "{}"
    return f"{brackets[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{brackets[1]}"


def _render(data: Any, indent: str, spread: bool = False) -> str:
    if data and isinstance(data, dict | list) and (spread or _holds_graph(data)):
        return _spread(data, indent)
    return _inline(data)


def _is_graph(data: dict[str, Any]) -> bool:
    return "nodes" in data


def _holds_graph(data: Any) -> bool:
    return isinstance(data, dict) and (_is_graph(data) or any(map(_holds_graph, data.values())))


def _inline(data: Any) -> str:
    return json.dumps(data, ensure_ascii=False, allow_nan=False)
