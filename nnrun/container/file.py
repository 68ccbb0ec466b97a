"""A whole .nnr: the header, and then the payload, plain or encrypted."""

import mmap
from collections.abc import Iterable
from typing import TypeAlias

from nnrun.container.header import HEADER_SIZE, Header, Protection, damaged, require_size
from nnrun.container.payload import Payload

#: A password, or a raw key as bytes.
Password: TypeAlias = str | bytes | None


def pack(pieces: list[memoryview], password: Password = None, secret: bool = False) -> Iterable[bytes | memoryview]:
    """The file that holds this payload, as chunks."""
    size = sum(map(len, pieces))
    if password is None and not secret:
        return [bytes(Header(Protection.NONE, False, size)), *pieces]
    from nnrun.container import cipher

    return cipher.encrypt(cipher.fresh_header(size, password, secret), password, pieces)


def unpack(data: bytes | mmap.mmap, name: str, password: Password = None) -> Payload:
    """The payload of the file that messages call `name`. A file that needs no password ignores it."""
    header = Header.parse(data[:HEADER_SIZE], name)
    if header.protection is Protection.NONE:
        _require_exactly(name, len(data), HEADER_SIZE + header.payload_size)
        return Payload(memoryview(data)[HEADER_SIZE:], name)
    from nnrun.container import cipher

    if header.chunk_size not in cipher.CHUNK_SIZES:
        raise damaged(name, f"it claims chunks of {header.chunk_size} bytes")
    _require_exactly(name, len(data), cipher.file_size(header))
    return Payload(cipher.decrypt(header, password, data, name), name)


def _require_exactly(name: str, found: int, needed: int) -> None:
    require_size(name, found, needed)
    if found > needed:
        raise damaged(name, f"{found - needed:,} bytes follow its end")
