"""OpenVINO IR, as version 11 or as the version 10 that OpenVINO 2021.4 reads."""

from collections.abc import Iterable

from lxml import etree

from nnrun.exporters.files import Files
from nnrun.exporters.ir.constants import BinFile
from nnrun.exporters.ir.document import Writer
from nnrun.exporters.ir.lowering import FALLBACKS, STATE, lower
from nnrun.exporters.ir.metadata import write_metadata
from nnrun.exporters.ir.table import TRANSLATIONS
from nnrun.graph import Network
from nnrun.graph.errors import InputError, UnsupportedError
from nnrun.transforms.structure import squash


def export_ir(network: Network, stem: str, *, version: int = 11) -> Files:
    """The contents of `stem`.bin and `stem`.xml, in that order."""
    if version not in (10, 11):
        raise InputError(f"nnrun writes IR versions 10 and 11, not {version}.")
    source = squash(network)
    graph, weights = lower(source, version), BinFile()
    try:
        root = etree.Element("net", name=network.name or stem, version=str(version))
        Writer(root, graph, weights, version, source.by_name()).write()
        write_metadata(root, network)
    except ValueError as error:
        raise UnsupportedError(f"A name, label or note of the model cannot be written as XML: {error}.") from error
    etree.indent(root, "\t")
    return {
        f"{stem}.bin": weights.chunks,
        f"{stem}.xml": [etree.tostring(root, encoding="UTF-8", xml_declaration=True)],
    }
