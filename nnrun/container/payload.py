"""What follows the header: the model text, an index of the tensors, and their bytes."""

import json
import struct
import zlib
from collections.abc import Callable, Mapping
from typing import TypeAlias

from nnrun.container.header import damaged

ALIGNMENT = 64

_PREFIX = struct.Struct("<QQI")
#: Of a tensor. A .nnr has CRC-32.
Checksum: TypeAlias = Callable[[memoryview], int]


def lay_out(text: bytes, tensors: Mapping[str, memoryview], checksum: Checksum = zlib.crc32) -> list[memoryview]:
    """The payload's pieces in order. The tensors are not copied."""
    entries, pieces, offset = {}, [], 0
    for key, data in tensors.items():
        gap = -offset % ALIGNMENT
        entries[key] = [offset + gap, len(data), checksum(data)]
        pieces += [memoryview(bytes(gap)), data]
        offset += gap + len(data)
    index = json.dumps(entries, separators=(",", ":")).encode()
    front = _PREFIX.pack(len(text), len(index), zlib.crc32(text + index)) + text + index
    return [memoryview(front + bytes(-len(front) % ALIGNMENT)), *pieces]


def checksum_of(pieces: list[memoryview]) -> int:
    """What `Payload.checksum` will be. The index holds each tensor's checksum, so this one depends on all bytes."""
    return _PREFIX.unpack_from(pieces[0])[2]


class Payload:
    """Checks the text and the index at once, and a tensor only when it is asked for, so that a map stays lazy."""

    def __init__(self, data: memoryview, name: str) -> None:
        self._name = name
        if len(data) < _PREFIX.size:
            raise damaged(name, "it has no index")
        text_size, index_size, self.checksum = _PREFIX.unpack_from(data)
        end = _PREFIX.size + text_size + index_size
        front = data[_PREFIX.size : end]
        if end > len(data) or zlib.crc32(front) != self.checksum:
            raise damaged(name, "its model text or index does not match its checksum")
        self.text = bytes(front[:text_size])
        area = data[end + -end % ALIGNMENT :]
        try:
            index = json.loads(bytes(front[text_size:])).items()
            self._tensors = {key: (_part(area, offset, size), checksum) for key, (offset, size, checksum) in index}
        except (AttributeError, RecursionError, TypeError, ValueError):
            raise damaged(name, "its index makes no sense") from None

    @property
    def sizes(self) -> dict[str, int]:
        """The bytes of each tensor, by key."""
        return {key: len(data) for key, (data, _) in self._tensors.items()}

    def tensor(self, key: str, checksum: Checksum = zlib.crc32) -> memoryview:
        data, expected = self._tensors[key]
        if checksum(data) != expected:
            raise damaged(self._name, f"the weights {key!r} do not match their checksum")
        return data


def _part(area: memoryview, offset: int, size: int) -> memoryview:
    if offset % ALIGNMENT or not 0 <= offset <= offset + size <= len(area):
        raise ValueError
    return area[offset : offset + size]
