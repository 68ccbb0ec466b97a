"""A compiled model's file: the size of its head, the sealed head as JSON, and then arrays, each on a cache line."""

import json
import math
import mmap
import os
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from nnrun.container.tensors import to_bytes
from nnrun.engine.backends.cache import FAULTS, STAGED, cache_folder, map_file, sealed, unsealed, write_file
from nnrun.engine.plan.memory import ALIGNMENT, rounded_up
from nnrun.graph import Array, dtype_name, dtype_named
from nnrun.graph.errors import InputError

#: The folder may hold other things, so only these files are ever removed.
ENTRIES = "models/*.nnrun-cache"
UNFINISHED = f"models/{STAGED}*"
DEFAULT_LIMIT = 4000
#: What an entry counts as at least, which bounds their number too.
LEAST_SIZE = 1_000_000
#: Arrays are checked in blocks of this many bytes.
BLOCK = 4 << 20


def size_limit() -> int:
    """In bytes, for all compiled models together."""
    megabytes = os.environ.get("NNRUN_CACHE_LIMIT") or str(DEFAULT_LIMIT)
    if not megabytes.isdecimal():
        raise InputError(f"NNRUN_CACHE_LIMIT is {megabytes!r}. Set it to a whole number of megabytes, or 0 for none.")
    return int(megabytes) * 1_000_000


class Entry:
    """The head is checked at once, and an array when it is asked for. What is missing or damaged is simply absent."""

    def __init__(self, name: str = "") -> None:
        self._map = map_file(name) if name else None
        data = self._map or b""
        end = 8 + int.from_bytes(data[:8], "little")
        head = unsealed(name, data[8:end]) if end <= len(data) else None
        self.head: dict[str, Any] = json.loads(head) if head else {}
        #: The offset, element type, shape and checksums of each.
        self.arrays: dict[str, Any] = self.head.pop("arrays", {})
        self._start = rounded_up(end, ALIGNMENT)

    def array(self, key: str, resident: bool = True) -> Array | None:
        """A view of the file. Unless it is to be `resident`, checking it leaves none of it in memory."""
        if self._map is None or key not in self.arrays:
            return None
        offset, dtype, shape, checksums = self.arrays[key]
        start, size = self._start + offset, math.prod(shape) * dtype_named(dtype).itemsize
        data, found = np.frombuffer(self._map, np.uint8)[start : start + size], []
        for at in range(0, data.size, BLOCK):
            found.append(_checksum(data[at : at + BLOCK]))
            if not resident and size > BLOCK and hasattr(mmap, "MADV_DONTNEED"):
                self._map.madvise(mmap.MADV_DONTNEED, (start + at) // mmap.PAGESIZE * mmap.PAGESIZE, BLOCK)
        if data.size == size and found == checksums:
            return data.view(dtype_named(dtype)).reshape(shape)
        self.arrays.pop(key, None)
        return None


def write(name: str, head: dict[str, Any], arrays: Mapping[str, Array]) -> None:
    """Unless it is too large, or cannot be written."""
    if sum(array.nbytes for array in arrays.values()) > size_limit():
        return
    index, chunks, offset = {}, [], 0
    for key, array in arrays.items():
        data = np.frombuffer(to_bytes(array), np.uint8)
        checksums = [_checksum(data[at : at + BLOCK]) for at in range(0, data.size, BLOCK)]
        index[key] = offset, dtype_name(array.dtype), array.shape, checksums
        gap = bytes(-data.size % ALIGNMENT)
        chunks += [data.data, memoryview(gap)]
        offset += data.size + len(gap)
    front = sealed(name, json.dumps(head | {"arrays": index}).encode())
    front = len(front).to_bytes(8, "little") + front
    # The last line lets a kernel load a whole vector at the end of the last array, as it may in memory.
    if write_file(name, [front, bytes(-len(front) % ALIGNMENT), *chunks, bytes(ALIGNMENT)]):
        _evict()


def mark_used(name: str) -> None:
    with suppress(*FAULTS):
        os.utime(cache_folder() / name)


def statuses(pattern: str) -> dict[Path, os.stat_result]:
    """Of these files in the cache, the most recently used first."""
    found = {}
    with suppress(*FAULTS):
        for path in cache_folder().glob(pattern):
            with suppress(OSError):  # another process may have removed it
                found[path] = path.stat()
    return dict(sorted(found.items(), key=lambda item: -item[1].st_mtime_ns))


def _evict() -> None:
    """Remove what killed writers left, and the least recently used entries that exceed the limit."""
    doomed = [path for path, status in statuses(UNFINISHED).items() if status.st_mtime < time.time() - 3600]
    room = size_limit()
    for path, status in statuses(ENTRIES).items():
        if (size := max(status.st_size, LEAST_SIZE)) > room:
            doomed.append(path)
        else:
            room -= size
    for path in doomed:
        with suppress(OSError):
            path.unlink()


def _checksum(data: Array) -> int:
    """A CRC of each page's sum. It goes at the speed of memory, several times that of a CRC of all the bytes."""
    whole = data.size - data.size % 4096
    sums = data[:whole].view(np.uint64).reshape(-1, 512).sum(axis=1)
    return zlib.crc32(data[whole:].data, zlib.crc32(sums.data))
