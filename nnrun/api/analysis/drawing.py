"""A picture of a model."""

from pathlib import Path
from typing import Any

from nnrun.api.analysis.summary import plan_of
from nnrun.api.model.model import PathLike
from nnrun.api.session.arguments import ModelLike, as_model, settings_for
from nnrun.exporters.dot import layers_as_dot, plan_as_dot, rendered
from nnrun.exporters.files import write_file
from nnrun.graph.errors import InputError

SUFFIXES = (".svg", ".png", ".dot", ".gv")


def draw(model: ModelLike, path: PathLike | None = None, *, compiled: bool = False, **settings: Any) -> str:
    """The model's layers in Graphviz's dot language, or if `compiled` the steps of a Session with these `settings`.

    With a `path` the graph is also saved, by its suffix: as .dot, or through the `draw` extra as .svg or .png.
    """
    model, settings = as_model(model), settings_for(model, settings)
    model._reveal("draw its graph")
    suffix = Path(path or "").suffix.lower()
    if path is not None and suffix not in SUFFIXES:
        raise InputError(f"Cannot tell how to draw {path}. End its name with .svg, .png or .dot.")
    dot = plan_as_dot(model._graph, plan_of(model, settings)) if compiled else layers_as_dot(model._graph)
    if path is not None:
        write_file(Path(path), [rendered(dot, suffix[1:]) if suffix in (".svg", ".png") else dot.encode()])
    return dot
