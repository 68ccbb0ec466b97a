"""The 64 bytes that a .nnr starts with. They are never encrypted, since they say how to decrypt the rest."""

import struct
import zlib
from enum import IntEnum
from typing import NamedTuple

from nnrun.graph.errors import ModelError, UnsupportedError

# As in PNG: the high bit and the line ends show up a transfer in text mode.
MAGIC = b"\x89NNR\r\n\x1a\n"
VERSION = 1
HEADER_SIZE = 64

_FIELDS = struct.Struct("<HB?QIII16s8sI")


class Protection(IntEnum):
    NONE = 0
    PASSWORD = 1
    RAW_KEY = 2
    #: For a secret model without a password.
    BUILT_IN_KEY = 3


class Header(NamedTuple):
    protection: Protection
    secret: bool
    #: Before encryption.
    payload_size: int
    #: Argon2id's costs.
    passes: int = 0
    memory_kib: int = 0
    lanes: int = 0
    salt: bytes = bytes(16)
    nonce_prefix: bytes = bytes(8)
    chunk_size: int = 0

    def __bytes__(self) -> bytes:
        fields = MAGIC + _FIELDS.pack(VERSION, *self)
        return fields + zlib.crc32(fields).to_bytes(4, "little")

    @staticmethod
    def parse(data: bytes, name: str) -> "Header":
        """The header at the start of the file that messages call `name`."""
        if not MAGIC.startswith(data[: len(MAGIC)]):
            raise ModelError(f"{name} is not a .nnr or .weights file.")
        require_size(name, len(data), HEADER_SIZE)
        version, protection, *others = _FIELDS.unpack_from(data, len(MAGIC))
        if zlib.crc32(data[:60]).to_bytes(4, "little") != data[60:HEADER_SIZE]:
            raise damaged(name, "its header does not match its checksum")
        if version > VERSION:
            raise UnsupportedError(
                f"{name} is in version {version} of the .nnr format, and this nnrun reads up to {VERSION}. "
                "Upgrade nnrun."
            )
        if version == 0 or protection not in list(Protection):
            raise damaged(name, "its header makes no sense")
        return Header(Protection(protection), *others)


def damaged(name: str, symptom: str) -> ModelError:
    return ModelError(f"{name} is damaged: {symptom}. Copy or download it again.")


def require_size(name: str, found: int, needed: int) -> None:
    if found < needed:
        raise ModelError(f"{name} is cut off: it has {found:,} bytes and needs {needed:,}. Copy or download it again.")
