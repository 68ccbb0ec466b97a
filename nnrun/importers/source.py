"""A model as it reaches an importer: bytes, and where they came from."""

import mmap
import os
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import TypeAlias

from nnrun.container.paths import folders_of, is_beside
from nnrun.graph.errors import ModelError

Buffer: TypeAlias = bytes | mmap.mmap


@dataclass(frozen=True)
class Source:
    data: Buffer
    #: None for a model that came from memory or a pipe, and so has no files beside it.
    path: Path | None = None
    #: The weights that the user named, in place of the file beside the model.
    weights: Path | bytes | None = None
    #: A password, or a raw key as bytes.
    password: str | bytes | None = None
    #: Whether weights may stay views of their file.
    lazy: bool = True

    @property
    def name(self) -> str:
        """For messages."""
        return "The model" if self.path is None else str(self.path)

    def beside(self, name: str) -> Path:
        """A data file that the model names. It must lie under the model's folder, as given or with links resolved."""
        assert self.path is not None
        if not (PureWindowsPath(name).anchor or "\0" in name or Path(os.path.normpath(name)).parts[:1] == ("..",)):
            candidates = [folder / name for folder in folders_of(self.path)]
            if is_beside(path := next(filter(os.path.exists, candidates), candidates[0]), self.path):
                return path
        raise ModelError(
            f"The model's data file {name!r} lies outside the model's folder, and nnrun reads nothing there. "
            "If you trust the model, move the data beside it."
        )


def read_file(path: Path, lazy: bool = True) -> Buffer:
    """The file's bytes: mapped if `lazy`, unless it is a pipe or empty, which cannot be. Raises OSError."""
    with path.open("rb") as file:
        mappable = lazy and path.is_file() and path.stat().st_size > 0
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) if mappable else file.read()
