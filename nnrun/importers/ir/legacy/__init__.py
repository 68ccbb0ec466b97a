"""IR versions 2 to 7, from before opsets: weights hang on their layers, and every port states its shape."""

from nnrun.graph import Graph
from nnrun.importers.ir.document import Element
from nnrun.importers.ir.legacy import arithmetic, recurrent, shapes, vision, windows
from nnrun.importers.ir.legacy.reader import LegacyReader
from nnrun.importers.ir.legacy.table import LEGACY
from nnrun.importers.ir.weights import WeightsFile


def read_legacy(root: Element, weights: WeightsFile) -> Graph:
    return LegacyReader(weights, int(root.get("version", ""))).main_graph(root)


def supported_layers() -> list[str]:
    """The layer types of versions 2 to 7 that nnrun runs."""
    return sorted(["Input", *LEGACY.names()], key=str.lower)
