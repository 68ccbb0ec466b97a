"""The cache on disk. It only ever saves time: an entry that is missing, damaged or cannot be written is made again."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

DIGEST_SIZE = 32


def cache_folder() -> Path:
    if chosen := os.environ.get("NNRUN_CACHE"):
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("nnrun")


def read_entry(name: str) -> bytes | None:
    """Entries hold machine code, so one that another user could have written counts as missing."""
    try:
        with (cache_folder() / name).open("rb") as file:
            status, data = os.fstat(file.fileno()), file.read()
    except (OSError, RuntimeError):  # the latter if there is no home folder
        return None
    if hasattr(os, "getuid") and (status.st_uid != os.getuid() or status.st_mode & 0o022):
        return None
    contents = data[DIGEST_SIZE:]
    return contents if data[:DIGEST_SIZE] == _digest(name, contents) else None


def write_entry(name: str, contents: bytes) -> None:
    """Atomic, so that processes may fill the cache at once, and be killed at any time."""
    with contextlib.suppress(OSError, RuntimeError):
        path = cache_folder() / name
        cache_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        descriptor, staged = tempfile.mkstemp(dir=path.parent, prefix=".")
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(_digest(name, contents) + contents)
            Path(staged).replace(path)
        finally:
            Path(staged).unlink(missing_ok=True)


def _digest(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).digest()
