"""Output buffers that the caller owns."""

from collections.abc import Mapping, Sequence
from itertools import permutations
from typing import Any

import numpy as np

from nnrun.graph import Array, Data, TensorType
from nnrun.graph.errors import InputError, did_you_mean


def checked_buffers(outputs: Sequence[str], into: Mapping[str, Any]) -> dict[str, Array | None]:
    """For each output, a writable view of the caller's buffer, or None."""
    for name in into:
        if name not in outputs:
            raise InputError(f"There is a buffer for {name!r}, which is not an output.{did_you_mean(name, outputs)}")
    return {name: _writable(name, into[name]) if name in into else None for name in outputs}


def apart_from(buffers: dict[str, Array | None], feed: list[Data]) -> list[Data]:
    """The inputs, with a copy of each that a result might overwrite while it is still needed."""
    targets = [buffer for buffer in buffers.values() if buffer is not None]

    def is_at_risk(x: Data) -> bool:
        return isinstance(x, np.ndarray) and any(np.may_share_memory(x, target) for target in targets)

    return [x.copy() if is_at_risk(x) else x for x in feed] if targets else feed


def separate(buffers: dict[str, Array | None]) -> dict[str, Array]:
    """For kernels to write to: the buffers that overlap no other, since a later kernel may read what one holds."""
    given = {name: buffer for name, buffer in buffers.items() if buffer is not None}
    shared = {name for name, other in permutations(given, 2) if np.may_share_memory(given[name], given[other])}
    return {name: buffer for name, buffer in given.items() if name not in shared}


def fill(buffers: dict[str, Array | None], results: list[Data]) -> list[Data]:
    """The results, each in its buffer if it has one."""
    for (name, buffer), result in zip(buffers.items(), results):
        if buffer is not None and result is not buffer:
            if not isinstance(result, np.ndarray) or (result.dtype, result.shape) != (buffer.dtype, buffer.shape):
                needed = TensorType(result.dtype, result.shape) if isinstance(result, np.ndarray) else "no tensor"
                given = TensorType(buffer.dtype, buffer.shape)
                raise InputError(f"The buffer for {name!r} is {given}, but the result is {needed}.")
            buffer[...] = result
    return [result if buffer is None else buffer for buffer, result in zip(buffers.values(), results)]


def _writable(name: str, buffer: Any) -> Array:
    try:
        array = buffer if isinstance(buffer, np.ndarray) else np.from_dlpack(buffer, copy=False)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"The buffer for {name!r} must be an array in main memory, or offer DLPack: {error}"
        ) from error
    if not array.flags.writeable:
        raise InputError(f"The buffer for {name!r} is read-only.")
    return array
