"""IR's names for element types, and how each is laid out in bytes."""

import numpy as np

from nnrun.container.tensors import to_bytes
from nnrun.graph import STRING, Array, dtype_name
from nnrun.graph.errors import UnsupportedError

ELEMENT_TYPES = {
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"uint{bits}": f"u{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    "bfloat16": "bf16",
    "bool": "boolean",
    "float4_e2m1fn": "f4e2m1",
    "float8_e4m3fn": "f8e4m3",
    "float8_e5m2": "f8e5m2",
    "float8_e8m0fnu": "f8e8m0",
    "string": "string",
    "?": "dynamic",
}
NOT_IN_V10 = {"u2", "f4e2m1", "f8e4m3", "f8e5m2", "f8e8m0", "string"}
#: Ports spell these differently, and the others in upper case.
PRECISIONS = {"f16": "FP16", "f32": "FP32", "f64": "FP64", "boolean": "BOOL", "dynamic": "UNSPECIFIED"}
PACKED_BITS = {"i4": 4, "u4": 4, "f4e2m1": 4, "u2": 2}


def element_type(dtype: np.dtype | None, version: int = 11) -> str:
    name = ELEMENT_TYPES.get(dtype_name(dtype))
    if name is None or (version == 10 and name in NOT_IN_V10):
        raise UnsupportedError(f"{'version 10' if name else 'IR'} has no element type {dtype_name(dtype)}")
    return name


def precision(dtype: np.dtype | None) -> str:
    name = element_type(dtype)
    return PRECISIONS.get(name, name.upper())


def encode(array: Array) -> memoryview:
    """The bytes of a constant: a view of the array, where its elements are whole bytes."""
    if array.dtype == STRING:
        texts = [text.encode() for text in array.flat]
        header = np.array([len(texts), *np.cumsum([0, *map(len, texts)])], "<i4")
        return memoryview(header.tobytes() + b"".join(texts))
    if bits := PACKED_BITS.get(element_type(array.dtype)):
        codes = np.unpackbits(array.reshape(-1, 1).view(np.uint8), axis=1, count=bits, bitorder="little")
        return np.packbits(codes, bitorder="little").data
    return to_bytes(array)
