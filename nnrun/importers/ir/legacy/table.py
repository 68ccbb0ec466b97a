"""The legacy layer types. They are declared as those of version 10 are, and many are converted by the same code."""

from collections.abc import Callable
from typing import Any

from nnrun.graph import Value
from nnrun.importers.ir.document import XmlLayer
from nnrun.importers.ir.layers import LAYERS
from nnrun.importers.ir.table import Table
from nnrun.ops import Emitter

LEGACY = Table()
converts = LEGACY.converts


def same_as_v10(*types: str, **renamed: str) -> None:
    """Rows for types that kept their inputs and attributes, under the same name or as `Old="New"`."""
    for old, new in ({type: type for type in types} | renamed).items():
        converter = LAYERS.find(new)
        assert converter is not None, new
        converts(old)(converter)


def first_that_fits(g: Emitter, layer: XmlLayer, *readings: Callable[[Emitter], Any]) -> Value:
    """Emit the first reading of a layer that gives the shape on its port, or else the last.

    Writers disagreed on what some attributes mean, and the port settles it. Attributes still come first, because only
    they stay true when the input is resized.
    """

    def fits(reading: Callable[[Emitter], Any]) -> bool:
        return reading(Emitter()).tensor.dims == layer.outputs[0].dims

    return next(filter(fits, readings[:-1]), readings[-1])(g)
