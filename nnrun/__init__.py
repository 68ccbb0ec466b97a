"""Run, inspect and convert OpenVINO IR and ONNX models."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nnrun.api.benchmark import bench as bench
    from nnrun.api.builder import Builder as Builder
    from nnrun.api.builder import LstmCell as LstmCell
    from nnrun.api.builder import Tensor as Tensor
    from nnrun.api.cache.upkeep import cache_entries as cache_entries
    from nnrun.api.cache.upkeep import clear_cache as clear_cache
    from nnrun.api.cache.upkeep import export_cache as export_cache
    from nnrun.api.cache.upkeep import import_cache as import_cache
    from nnrun.api.cluster import infer_on_ray as infer_on_ray
    from nnrun.api.comparison import compare as compare
    from nnrun.api.convert import convert as convert
    from nnrun.api.devices import devices as devices
    from nnrun.api.drawing import draw as draw
    from nnrun.api.infer import infer as infer
    from nnrun.api.inputs import read_inputs as read_inputs
    from nnrun.api.model import Model as Model
    from nnrun.api.model import load as load
    from nnrun.api.profiling import profile as profile
    from nnrun.api.result import Result as Result
    from nnrun.api.saver import Saver as Saver
    from nnrun.api.session import Session as Session
    from nnrun.api.summary import summarize as summarize
    from nnrun.api.supported import routines as routines
    from nnrun.api.supported import supported as supported
    from nnrun.api.tuning import tune as tune
    from nnrun.engine.own import routine as routine
    from nnrun.graph import Recipe as Recipe
    from nnrun.graph import TensorType as TensorType
    from nnrun.graph.errors import Error as Error
    from nnrun.graph.errors import LimitError as LimitError
    from nnrun.graph.errors import PasswordError as PasswordError
    from nnrun.graph.limits import set_limits as set_limits
    from nnrun.media.recipes import read_recipe as read_recipe
    from nnrun.media.text import read_labels as read_labels
    from nnrun.ops import operator as operator

__version__ = "0.1.0"

# Each name is imported on first use, so that `nnrun --help` does not wait for NumPy.
_HOMES = {
    "Builder": "api.builder",
    "Error": "graph.errors",
    "LimitError": "graph.errors",
    "LstmCell": "api.builder",
    "Model": "api.model",
    "PasswordError": "graph.errors",
    "Recipe": "graph",
    "Result": "api.result",
    "Saver": "api.saver",
    "Session": "api.session",
    "Tensor": "api.builder",
    "TensorType": "graph",
    "bench": "api.benchmark",
    "cache_entries": "api.cache.upkeep",
    "clear_cache": "api.cache.upkeep",
    "compare": "api.comparison",
    "convert": "api.convert",
    "devices": "api.devices",
    "draw": "api.drawing",
    "export_cache": "api.cache.upkeep",
    "import_cache": "api.cache.upkeep",
    "infer": "api.infer",
    "infer_on_ray": "api.cluster",
    "load": "api.model",
    "operator": "ops",
    "profile": "api.profiling",
    "read_inputs": "api.inputs",
    "read_labels": "media.text",
    "read_recipe": "media.recipes",
    "routine": "engine.own",
    "routines": "api.supported",
    "set_limits": "graph.limits",
    "summarize": "api.summary",
    "supported": "api.supported",
    "tune": "api.tuning",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nnrun' has no attribute {name!r}")
    return getattr(importlib.import_module(f"nnrun.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
