"""The .bin file."""

import hashlib

from nnrun.exporters.files import Chunk
from nnrun.exporters.ir.elements import encode
from nnrun.graph import Weights

#: Enough for any element type, so that a reader can use the mapped file in place.
ALIGNMENT = 8


class BinFile:
    """Collects views of the constants. Equal ones share their bytes."""

    def __init__(self) -> None:
        self.chunks: list[Chunk] = []
        self._offsets: dict[bytes, int] = {}
        self._size = 0

    def add(self, weights: Weights) -> dict[str, int]:
        """Where the constant lies, as a Const layer states it."""
        data = encode(weights.stored)
        digest = hashlib.sha256(data).digest()
        if digest not in self._offsets:
            gap = bytes(-self._size % ALIGNMENT)
            self.chunks += [gap, data]
            self._offsets[digest] = self._size + len(gap)
            self._size += len(gap) + len(data)
        return {"offset": self._offsets[digest], "size": len(data)}
