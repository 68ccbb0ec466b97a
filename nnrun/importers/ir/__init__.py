"""OpenVINO IR: a graph in XML, and its weights in a .bin file."""

from nnrun.graph import MAIN, Network
from nnrun.graph.errors import ModelError, UnsupportedError
from nnrun.importers.ir.document import parse
from nnrun.importers.ir.layers import LAYERS
from nnrun.importers.ir.metadata import read_labels, read_properties, read_recipe
from nnrun.importers.ir.reader import Reader
from nnrun.importers.ir.weights import WeightsFile
from nnrun.importers.source import Source

NEWEST = 11


def read_ir(source: Source) -> Network:
    root = parse(source)
    stated = root.get("version", "")
    if not (stated.isdecimal() and len(stated) < 10):
        raise ModelError(f'{source.name} has no IR version: its <net> should have one, such as version="11".')
    version = int(stated)
    if version > NEWEST:
        raise UnsupportedError(
            f"{source.name} is IR version {version}, and this nnrun reads up to {NEWEST}. Upgrade it."
        )
    weights = WeightsFile(source, root)
    if version < 10:
        from nnrun.importers.ir.legacy import read_legacy

        graph = read_legacy(root, weights)
    else:
        graph = Reader(weights, version).main_graph(root)
    notes = read_properties(root)
    return Network({MAIN: graph}, root.get("name", ""), "ir", version, read_recipe(root), read_labels(root), notes)


def supported_layers() -> list[str]:
    """The layer types of versions 10 and 11 that nnrun runs."""
    return LAYERS.names()
