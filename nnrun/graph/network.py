"""What a model file holds: graphs, and the facts needed to use them."""

from dataclasses import dataclass, field
from typing import Any, Literal

from nnrun.graph.graph import Graph

#: The ONNX opset whose vocabulary the graph uses.
OPSET = 29
MAIN = "main"


@dataclass(frozen=True)
class Recipe:
    """How a picture becomes an input tensor. None leaves a choice open, to another recipe or to the default."""

    channels: Literal["rgb", "bgr"] | None = None
    #: Subtracted, and then divided by. Both are in 0 to 255 units, one number for all channels or one for each.
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    layout: Literal["nchw", "nhwc"] | None = None
    resize: Literal["bilinear", "nearest", "bicubic"] | None = None
    fit: Literal["stretch", "letterbox", "crop"] | None = None
    pad_color: tuple[float, ...] | None = None

    def over(self, fallback: "Recipe") -> "Recipe":
        """This recipe, with its open choices taken from `fallback`."""
        return Recipe(**vars(fallback) | {name: value for name, value in vars(self).items() if value is not None})


@dataclass(frozen=True)
class Network:
    """What importers return and exporters take."""

    #: In running order, such as preprocess, main, postprocess. There is always a MAIN.
    stages: dict[str, Graph]
    name: str = ""
    #: Of the file that it was read from, and that format's version: ("ir", 11), ("onnx", 17).
    format: str = ""
    version: int = 0
    recipe: Recipe = field(default_factory=Recipe)
    labels: tuple[str, ...] = ()
    #: Free-form notes from the file, such as ONNX's metadata_props.
    properties: dict[str, str] = field(default_factory=dict)
    #: Choices of routine that were measured on some CPU, as JSON data. Only the engine interprets them.
    tuning: dict[str, Any] = field(default_factory=dict)
