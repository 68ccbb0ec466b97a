"""Encrypting the payload with AES-256-GCM, in chunks so that it is never in memory twice.

Each chunk's nonce holds its number, and its tag covers the header, which holds the payload's size. So chunks cannot
be reordered, dropped or taken from another file. Chunk 0 is empty: it tells a wrong password from a damaged file.
"""

import mmap
import os
import unicodedata
from collections.abc import Iterator

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from nnrun.container.header import HEADER_SIZE, Header, Protection, damaged
from nnrun.graph.errors import PasswordError
from nnrun.graph.limits import require_within

KEY_SIZE = 32
TAG_SIZE = 16
CHUNK_SIZE = 1 << 20
CHUNK_SIZES = range(1 << 10, (1 << 26) + 1)
#: The second of RFC 9106's two recommended settings.
ARGON2_COSTS = {"passes": 3, "memory_kib": 64 << 10, "lanes": 4}
# This is no secret. It only keeps a secret model without a password from being readable as it stands.
BUILT_IN_KEY = b"nnrun: this model is run-only".ljust(KEY_SIZE, b".")


def fresh_header(payload_size: int, password: str | bytes | None, secret: bool) -> Header:
    if password == "":
        raise PasswordError("The password is empty, which would protect nothing.")
    if isinstance(password, str):
        header = Header(Protection.PASSWORD, secret, payload_size)._replace(**ARGON2_COSTS)  # type: ignore[arg-type]
    else:
        header = Header(Protection.BUILT_IN_KEY if password is None else Protection.RAW_KEY, secret, payload_size)
    return header._replace(salt=os.urandom(16), nonce_prefix=os.urandom(8), chunk_size=CHUNK_SIZE)


def file_size(header: Header) -> int:
    chunks = 1 + -(-header.payload_size // header.chunk_size)
    return HEADER_SIZE + header.payload_size + chunks * TAG_SIZE


def encrypt(header: Header, password: str | bytes | None, pieces: list[memoryview]) -> Iterator[bytes]:
    cipher, front = AESGCM(_key(header, password, "The model")), bytes(header)
    yield front + cipher.encrypt(_nonce(header, 0), b"", front)
    for number, chunk in enumerate(_chunks(pieces, header.chunk_size), 1):
        yield cipher.encrypt(_nonce(header, number), chunk, front)


def decrypt(header: Header, password: str | bytes | None, data: bytes | mmap.mmap, name: str) -> memoryview:
    cipher, front = AESGCM(_key(header, password, name)), data[:HEADER_SIZE]
    position = HEADER_SIZE + TAG_SIZE
    try:
        cipher.decrypt(_nonce(header, 0), data[HEADER_SIZE:position], front)
    except InvalidTag:
        if header.protection is Protection.BUILT_IN_KEY:
            raise damaged(name, "its header was changed") from None
        what = "password" if header.protection is Protection.PASSWORD else "key"
        raise PasswordError(f"{name} does not open with this {what}.") from None

    payload = np.empty(header.payload_size, np.uint8).data
    for number, start in enumerate(range(0, header.payload_size, header.chunk_size), 1):
        sealed = data[position : position + header.chunk_size + TAG_SIZE]
        try:
            payload[start : start + header.chunk_size] = cipher.decrypt(_nonce(header, number), sealed, front)
        except InvalidTag:
            raise damaged(name, f"the {len(sealed):,} bytes from {position:,} on were changed") from None
        position += len(sealed)
        if isinstance(data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            data.madvise(mmap.MADV_DONTNEED)  # or else the ciphertext would stay resident beside the plaintext
    return payload.toreadonly()


def _key(header: Header, password: str | bytes | None, name: str) -> bytes:
    if header.protection is Protection.PASSWORD:
        if not isinstance(password, str):
            raise PasswordError(
                f"{name} is protected by a password. Give it with --password-file or NNRUN_PASSWORD, "
                "or in Python as a str in `password=`."
            )
        return _stretched(header, password, name)
    key = BUILT_IN_KEY if header.protection is Protection.BUILT_IN_KEY else password
    if not isinstance(key, bytes) or len(key) != KEY_SIZE:
        raise PasswordError(f"{name} needs a raw key: give exactly {KEY_SIZE} bytes as `password=` in Python.")
    return HKDF(SHA256(), KEY_SIZE, header.salt, b"nnr").derive(key)


def _stretched(header: Header, password: str, name: str) -> bytes:
    if header.passes < 1 or not 1 <= header.lanes <= min(header.memory_kib // 8, 255):
        raise damaged(name, "its key derivation's settings make no sense")
    # Nobody has vouched for the header until its key is known.
    require_within("key_bytes", header.passes * header.memory_kib << 10)
    argon2 = Argon2id(
        salt=header.salt, length=KEY_SIZE, iterations=header.passes, lanes=header.lanes, memory_cost=header.memory_kib
    )
    # Keyboards and systems differ in whether an accent is a character of its own.
    return argon2.derive(unicodedata.normalize("NFC", password).encode(errors="surrogateescape"))


def _nonce(header: Header, number: int) -> bytes:
    return header.nonce_prefix + number.to_bytes(4, "little")


def _chunks(pieces: list[memoryview], size: int) -> Iterator[bytes]:
    """The same bytes, cut to this size."""
    chunk = bytearray()
    for piece in pieces:
        while piece:
            room = size - len(chunk)
            chunk += piece[:room]
            piece = piece[room:]
            if len(chunk) == size:
                yield bytes(chunk)
                chunk.clear()
    if chunk:
        yield bytes(chunk)
