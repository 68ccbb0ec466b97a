"""The geometry of a picture in the frame that a model sees."""

from dataclasses import dataclass

import numpy as np

from nnrun.graph import Dim, Recipe, Shape
from nnrun.graph.recipe import Layout

#: Pillow's mode for each count of channels.
MODES = {1: "L", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True)
class Placement:
    """Where a picture lies in the frame that the model sees. Sizes are (width, height), in pixels."""

    original: tuple[int, int]
    frame: tuple[int, int]
    #: The whole picture's size after resizing. A crop makes it larger than the frame, and a letterbox smaller.
    fitted: tuple[int, int]

    @property
    def corner(self) -> tuple[int, int]:
        """Of the fitted picture, which is centred in the frame."""
        return int((self.frame[0] - self.fitted[0]) / 2), int((self.frame[1] - self.fitted[1]) / 2)

    def to_original(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes as x1, y1, x2, y2 in the frame's pixels, moved to the original's and clipped to it."""
        original = self.original * 2
        return np.clip((boxes - self.corner * 2) * original / (self.fitted * 2), 0, original)


def place(original: tuple[int, int], frame: tuple[int, int], recipe: Recipe) -> Placement:
    share = 1 if recipe.fit == "letterbox" else recipe.crop_share or 1
    width, height = int(frame[0] / share), int(frame[1] / share)
    if recipe.fit in ("letterbox", "crop"):
        too_wide = original[0] * height > original[1] * width
        if too_wide == (recipe.fit == "crop"):
            width = max(1, original[0] * height // original[1])
        else:
            height = max(1, original[1] * width // original[0])
    return Placement(original, frame, (width, height))


def possible_layouts(dims: Shape) -> list[Layout]:
    """Those under which a tensor of this shape can hold pictures, going by its count of channels."""

    def holds_channels(size: int | Dim) -> bool:
        return "channel" in size.name.lower() if isinstance(size, Dim) else size in MODES

    axes: dict[Layout, int] = {"nchw": -3, "nhwc": -1}
    return [layout for layout, axis in axes.items() if len(dims) in (3, 4) and holds_channels(dims[axis])]


def filling(shapes: list[tuple[int, ...]], layout: Layout | None) -> Placement:
    """For ready-made tensors, which are their own original. If they hold no picture, it measures 1 by 1."""
    shape = max(shapes, key=len, default=())
    layouts = [layout] if layout and len(shape) >= 3 else possible_layouts(shape)
    height, width = (1, 1) if not layouts else shape[-2:] if layouts[0] == "nchw" else shape[-3:-1]
    return Placement((width, height), (width, height), (width, height))
