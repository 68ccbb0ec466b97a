"""IR's element types, and how each is laid out in bytes."""

from itertools import pairwise

import numpy as np

from nnrun.graph import STRING, Array, dtype_named
from nnrun.graph.errors import UnsupportedError

#: The dtype that stands for each type, and the bits that an element takes in the file.
ELEMENTS = {
    **{f"f{bits}": (f"float{bits}", bits) for bits in (16, 32, 64)},
    **{f"i{bits}": (f"int{bits}", bits) for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": (f"uint{bits}", bits) for bits in (2, 4, 8, 16, 32, 64)},
    "bf16": ("bfloat16", 16),
    "boolean": ("bool", 8),
    "f4e2m1": ("float4_e2m1fn", 4),
    "f8e4m3": ("float8_e4m3fn", 8),
    "f8e5m2": ("float8_e5m2", 8),
    "f8e8m0": ("float8_e8m0fnu", 8),
    "string": ("string", 32),  # at least: the offset of each
    # NumPy has nothing like these, so they are widened as they are read.
    "nf4": ("float32", 4),
    "u1": ("uint8", 1),
}
#: Ports spell some types differently.
PRECISIONS = {"fp16": "f16", "fp32": "f32", "fp64": "f64", "bool": "boolean", "bin": "u1"}
UNSTATED = ("", "dynamic", "undefined", "unspecified")

# fmt: off
NORMAL_FLOATS = np.array([
    -1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453,
    -0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0,
    0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224,
    0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0,
], np.float32)
# fmt: on


def is_element_type(name: str) -> bool:
    return name.lower() in ELEMENTS or name.lower() in PRECISIONS


def canonical(name: str) -> str:
    """The key in ELEMENTS for an `element_type` or a `precision`."""
    if not is_element_type(name):
        raise UnsupportedError(f"nnrun does not read the element type {name!r}")
    return PRECISIONS.get(name.lower(), name.lower())


def stored_type(name: str) -> np.dtype:
    return dtype_named(ELEMENTS[canonical(name)][0])


def is_half(name: str) -> bool:
    return name.lower() in ("f16", "fp16")


def element_type(name: str) -> np.dtype | None:
    """The type in the graph. FP16 is a way to store a model, which a CPU computes in float32, as OpenVINO's does."""
    return None if name.lower() in UNSTATED else stored_type("f32" if is_half(name) else name)


def bytes_needed(name: str, count: int) -> int:
    return -(-count * ELEMENTS[name][1] // 8)


def decode(name: str, raw: Array, count: int) -> Array:
    """The first `count` elements in these bytes: a view of them, if they are whole bytes and aligned."""
    dtype, bits = stored_type(name), ELEMENTS[name][1]
    if dtype == STRING:
        return _strings(raw, count)
    raw = raw[: bytes_needed(name, count)]
    if name == "boolean":
        return raw != 0
    if name == "u1":
        return np.unpackbits(raw, count=count)
    if bits >= 8:
        return np.require(raw.view(dtype), requirements=["ALIGNED"])
    codes = (raw[:, None] >> np.arange(0, 8, bits, dtype=np.uint8) & (2**bits - 1)).ravel()[:count]
    return NORMAL_FLOATS[codes] if name == "nf4" else codes.view(dtype)


def _strings(raw: Array, count: int) -> Array:
    """The bytes hold the count, then where each string starts and the last one ends, then the text."""
    header = 4 * (count + 2)
    bounds, text = raw[4:header].view("<i4").tolist(), raw[header:].tobytes()
    if count and (len(bounds) <= count or bounds != sorted(bounds) or bounds[0] < 0 or bounds[-1] > len(text)):
        raise ValueError("the offsets of its strings lie outside it")
    return np.array([text[start:end].decode() for start, end in pairwise(bounds)], STRING)
