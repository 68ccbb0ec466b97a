"""A model's answer, and its forms as JSON and as a picture."""

from dataclasses import asdict, dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from nnrun.api.inputs import Item, load_input
from nnrun.graph import Array, Data, Recipe
from nnrun.graph.errors import InputError
from nnrun.media.arrays import plain_arrays
from nnrun.media.frames import Placement, filling
from nnrun.media.heads import Detection, Prediction

if TYPE_CHECKING:
    from PIL.Image import Image


@dataclass(frozen=True)
class Result:
    """What `infer` gives for one input."""

    #: The input's path, "-" for standard input, or "input N" for one that was in memory.
    input: str
    #: The arrays that the model was given.
    feed: dict[str, Array] = field(repr=False)
    outputs: dict[str, Data] = field(repr=False)
    #: Best first. None unless the model is a classifier, or a detector.
    top: list[Prediction] | None = None
    detections: list[Detection] | None = None
    #: The value of every tensor in running order, if `infer` was asked to keep them.
    layers: dict[str, Data] = field(default_factory=dict, repr=False)
    _item: Item = field(default_factory=lambda: Item(""), repr=False)
    _recipe: Recipe = field(default_factory=Recipe, repr=False)
    _classes: int = field(default=0, repr=False)

    def to_json(self, outputs: bool = True) -> dict[str, Any]:
        """Plain lists and dicts, as `infer --json` prints them. A complex number is a pair."""
        data: dict[str, Any] = {"input": self.input}
        for key, found in (("top", self.top), ("detections", self.detections)):
            if found is not None:
                data[key] = [asdict(each) for each in found]
        if outputs:
            data["outputs"] = {name: _listed(array) for name, array in plain_arrays(self.outputs).items()}
        return data

    def draw(self) -> "Image":
        """The picture with its boxes or its best class; or else the output itself, as a mask or a picture."""
        from nnrun.media.drawing import annotated, output_picture

        found = self.detections if self.top is None else self.top[:1]
        if found is None:
            placement = placement_of(self._item, self._recipe)
            return output_picture(plain_arrays(self.outputs), self._classes, self._recipe, placement)
        if self._item.picture is None:
            raise InputError(f"{self.input} is not a picture, so there is nothing to draw on.")
        return annotated(load_input(self._item.picture), found)


def placement_of(item: Item, recipe: Recipe) -> Placement:
    return item.placement or filling(
        max((array.shape for array in item.feed.values()), key=len, default=()), recipe.layout
    )


def _listed(array: Array) -> Any:
    return (np.stack([array.real, array.imag], axis=-1) if array.dtype.kind == "c" else array).tolist()
