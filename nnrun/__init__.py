"""Run, inspect and convert OpenVINO IR and ONNX models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nnrun.api.model import Model, load
    from nnrun.api.session import Session
    from nnrun.graph import Recipe, TensorType
    from nnrun.graph.errors import Error
    from nnrun.ops import operator

# Each name is imported on first use, so that `nnrun --help` does not wait for NumPy.
_HOMES = {
    "Error": "nnrun.graph.errors",
    "Model": "nnrun.api.model",
    "Recipe": "nnrun.graph",
    "Session": "nnrun.api.session",
    "TensorType": "nnrun.graph",
    "load": "nnrun.api.model",
    "operator": "nnrun.ops",
}

__all__ = [
    "Error",
    "Model",
    "Recipe",
    "Session",
    "TensorType",
    "load",
    "operator",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nnrun' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)
