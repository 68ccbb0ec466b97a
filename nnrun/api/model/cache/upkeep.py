"""Listing and clearing the cache, and taking its kernels to another machine."""

import io
import logging
import os
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from nnrun.api.model.cache.entry import ENTRIES, UNFINISHED, Entry, statuses
from nnrun.engine.backends import host_kernel_folder
from nnrun.engine.backends.cache import cache_folder, read_entry, sealed, unsealed, write_entry
from nnrun.exporters.files import write_file
from nnrun.graph.errors import InputError, WriteError

log = logging.getLogger(__name__)

KERNEL = re.compile(r"kernels/[0-9a-f]{16}/\w+\.\w+", re.ASCII)
#: Of an archive, once unpacked. All kernels together take a hundredth of it.
MOST_BYTES = 100_000_000


@dataclass(frozen=True)
class CacheEntry:
    #: "model" or "kernel".
    kind: str
    #: The model's file (empty if the entry is damaged), or the kernel's name.
    name: str
    path: Path
    bytes: int
    #: When a model was last used, or a kernel compiled.
    time: datetime


def cache_entries() -> list[CacheEntry]:
    """The compiled models, the most recently used first, and then the kernels."""
    models = [("model", Entry(_name(path)).head.get("path", ""), path, s) for path, s in statuses(ENTRIES).items()]
    kernels = [("kernel", path.name, path, status) for path, status in _kernels().items()]
    return [
        CacheEntry(kind, name, path, status.st_size, datetime.fromtimestamp(status.st_mtime).astimezone())
        for kind, name, path, status in models + kernels
    ]


def clear_cache(*, models: bool = True, kernels: bool = True) -> int:
    """Remove the compiled models and the kernels, and give the bytes that they took. Other files stay."""
    doomed = (statuses(ENTRIES) | statuses(UNFINISHED) if models else {}) | (_kernels() if kernels else {})
    for path in doomed:
        try:
            path.unlink(missing_ok=True)
        except OSError as error:
            raise WriteError(f"Cannot remove {path}: {error.strerror}.") from error
    for folder in {path.parent for path in doomed}:
        with suppress(OSError):
            folder.rmdir()
    return sum(status.st_size for status in doomed.values())


def export_cache(path: str | os.PathLike[str]) -> list[str]:
    """Write the kernels that have been compiled for this CPU and version of nnrun to a zip file. Gives their names."""
    names = sorted(name for name in map(_name, _kernels()) if name.startswith(host_kernel_folder()))
    kernels = {name: code for name in names if (code := read_entry(name))}
    if not kernels:
        raise InputError("The cache has no kernels for this CPU yet. Run the models that you need, and then export.")
    with zipfile.ZipFile(memory := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, code in kernels.items():
            archive.writestr(name, sealed(name, code))
    write_file(path, [memory.getvalue()])
    return [Path(name).name for name in kernels]


def import_cache(path: str | os.PathLike[str]) -> list[str]:
    """Add the kernels that `export_cache` wrote, and give their names. They are machine code: trust their source."""
    kernels = _unpacked(Path(path))
    for name, code in kernels.items():
        if not write_entry(name, code):
            raise WriteError("Cannot write to the cache folder. Set NNRUN_CACHE to one that you may write to.")
    log.warning("Kernels are machine code, and run with your rights. If you do not trust %s, clear the cache.", path)
    if not all(name.startswith(host_kernel_folder()) for name in kernels):
        log.warning("They are for another CPU or version of nnrun, so they will not be used here.")
    return [Path(name).name for name in kernels]


def _unpacked(path: Path) -> dict[str, bytes]:
    """All its kernels, checked before any is written."""
    refusal = f"{path} is damaged, or is not from `nnrun cache export`"
    try:
        with zipfile.ZipFile(path) as archive:
            if not 0 < sum(member.file_size for member in archive.infolist()) <= MOST_BYTES:
                raise InputError(f"{refusal}: it is empty or far too large.")
            kernels = {}
            for name in archive.namelist():
                if not KERNEL.fullmatch(name):
                    raise InputError(f"{refusal}: {name!r} is not a kernel's name.")
                if not (code := unsealed(name, archive.read(name))):
                    raise InputError(f"{refusal}: {name} does not match its digest.")
                kernels[name] = code
            return kernels
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"{refusal}: {error}.") from error


def _kernels() -> dict[Path, os.stat_result]:
    return {path: status for path, status in statuses("kernels/*/*").items() if KERNEL.fullmatch(_name(path))}


def _name(path: Path) -> str:
    return path.relative_to(cache_folder()).as_posix()
