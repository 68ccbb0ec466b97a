"""Choosing a format, and handing its files to a folder or a stream."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from nnrun.api.model.loading import PathLike
from nnrun.container import Password
from nnrun.exporters.files import Files, write_files
from nnrun.graph import Network, TensorType
from nnrun.graph.errors import InputError, MissingWeightsError, WriteError
from nnrun.media.recipes import with_defaults
from nnrun.transforms.structure import squash

FORMATS = {"nnr": "nnr", "json": "json", "onnx": "onnx", "ir": "ir", "xml": "ir"}


@dataclass(frozen=True)
class Encoding:
    """A format with its options, checked against each other before any work is done."""

    format: str
    password: Password = None
    secret: bool = False
    opset: int | None = None
    ir_version: int | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.password, str | bytes | None):
            raise InputError("A password is a str, and a raw key is bytes.")
        if (self.password is not None or self.secret) and self.format != "nnr":
            raise InputError("Only a .nnr can be protected or secret. Choose that format.")
        if self.opset is not None and self.format != "onnx":
            raise InputError("An opset can be chosen only for ONNX.")
        if self.ir_version is not None and (self.format != "ir" or self.ir_version not in (10, 11)):
            raise InputError("An IR version can be chosen only for OpenVINO IR (.xml), and is 10 or 11.")

    def files(self, network: Network, stem: str) -> Files:
        for node in (node for stage in network.stages.values() for node in stage.walk()):
            if isinstance(node.obstacle, MissingWeightsError):
                raise node.obstacle
        network = with_own_recipe(network, self.format)
        if self.format in ("nnr", "json"):
            from nnrun.exporters.native import export_json, export_nnr

            if self.format == "json":
                return export_json(network, stem)
            return export_nnr(network, stem, password=self.password, secret=self.secret)
        if self.format == "onnx":
            from nnrun.exporters.onnx import export_onnx

            return export_onnx(network, stem, opset=self.opset)
        from nnrun.exporters.ir import export_ir

        return export_ir(network, stem, version=self.ir_version or 11)

    def write(self, network: Network, target: PathLike | BinaryIO) -> None:
        if not isinstance(target, str | os.PathLike):
            return self._stream(self.files(network, "model"), target)
        path = Path(target)
        if not path.name or os.path.isdir(path):  # noqa: PTH112  # unlike Path's, it never raises
            raise WriteError(f"{path} is a folder. Give the name of a file.")
        *data, (_, model) = self.files(network, path.stem).items()
        if path.name in dict(data):
            raise WriteError(f"{path} is the name that the model's weights need. Choose another suffix.")
        write_files(path.parent, dict(data) | {path.name: model})

    def _stream(self, files: Files, stream: BinaryIO) -> None:
        if len(files) > 1:
            raise WriteError(
                f"As {self.format} this model is {len(files)} files, and a pipe takes one. Give a path, or choose nnr."
            )
        for chunks in files.values():
            stream.writelines(chunks)
        stream.flush()


def format_for(target: PathLike | BinaryIO | None, format: str | None) -> str:
    """The format that was named, or else the one that the target's suffix stands for."""
    if format is None and isinstance(target, str | os.PathLike):
        format = Path(target).suffix.removeprefix(".")
        if format.lower() not in FORMATS:
            raise InputError(
                f"The name {Path(target).name!r} tells no format. End it in .nnr, .json, .onnx or .xml, "
                "or name one with --to or `format=`."
            )
    if format is None or format.lower() not in FORMATS:
        raise InputError("Name the format with --to or `format=`: nnr, json, onnx or ir.")
    return FORMATS[format.lower()]


def with_own_recipe(network: Network, format: str) -> Network:
    """Formats differ in the pixels that they assume. This spells out the choices that would change in `format`."""
    types = [value.type for value in squash(network).inputs]
    takes_pictures = any(isinstance(type, TensorType) and (type.dims is None or type.ndim >= 3) for type in types)
    here, there = (with_defaults(network.recipe, each, types) for each in (network.format, format))
    return replace(network, recipe=here) if takes_pictures and here != there else network
