"""Telling formats apart by content."""

from nnrun.graph import Network
from nnrun.importers.source import Source

XML_STARTS = (b"<", b"\xef\xbb\xbf<", b"\xff\xfe<", b"\xfe\xff\0<")


def read(source: Source) -> Network:
    # Each importer is imported only when it is needed: `import onnx` alone takes longer than most runs.
    if source.data[:256].lstrip().startswith(XML_STARTS):
        from nnrun.importers.ir import read_ir

        return read_ir(source)
    from nnrun.importers.onnx import read_onnx

    return read_onnx(source)
