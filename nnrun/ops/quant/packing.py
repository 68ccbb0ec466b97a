"""Packing small codes into words, least significant bit first.

Codes form groups, each of which is one number in base `radix`. `bits=n` is short for groups of one in base 2**n.
"""

from typing import Any, NamedTuple

import numpy as np

from nnrun.graph import Array, Shape
from nnrun.graph.errors import ShapeError
from nnrun.ops.core.operands import Operand, require_choice, require_data, resized, scalar
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, normal_axis, require

UINT8, UINT32 = np.dtype(np.uint8), np.dtype(np.uint32)


class Grouping(NamedTuple):
    radix: int
    size: int

    @staticmethod
    def of(bits: int | None, radix: int | None, group_size: int | None) -> "Grouping":
        if bits is not None and radix is None and group_size is None and 1 <= bits <= 8:
            return Grouping(2**bits, 1)
        if bits is None and radix and group_size and 2 <= radix <= 256 and 0 < group_size < 63:
            require(radix**group_size < 2**63, "a group must fit in int64")
            return Grouping(radix, group_size)
        raise ShapeError("it needs either bits from 1 to 8, or a radix from 2 to 256 and a group size")

    @property
    def width(self) -> int:
        return (self.radix**self.size - 1).bit_length()

    @property
    def place_values(self) -> Array:
        return self.radix ** np.arange(self.size)

    def groups(self, codes: Any) -> Any:
        return -(-codes // self.size)

    def words(self, codes: Any, word: np.dtype) -> Any:
        require_choice(word.name, ("uint8", "uint32"), "the words' type")
        return -(-self.groups(codes) * self.width // (8 * word.itemsize))


def _lengthened(rows: Array, length: int) -> Array:
    return np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(0, length - rows.shape[-1])])


@operator(dtype=lambda x, output_type, **_: output_type)
def Pack(
    x: Array,
    *,
    axis: int = -1,
    bits: int | None = None,
    group_size: int | None = None,
    output_type: np.dtype = UINT8,
    radix: int | None = None,
) -> Array:
    grouping, codes, word = Grouping.of(bits, radix, group_size), np.moveaxis(x, axis, -1), np.dtype(output_type)
    require_data(int(x.max(initial=0)) < grouping.radix, f"the codes must be less than {grouping.radix}")
    lead, count, groups = codes.shape[:-1], codes.shape[-1], grouping.groups(codes.shape[-1])
    numbers = _lengthened(codes, groups * grouping.size).reshape(*lead, groups, grouping.size) @ grouping.place_values
    stream = np.unpackbits(numbers.astype("<u8")[..., None].view(UINT8), -1, grouping.width, "little")
    octets = np.packbits(stream.reshape(*lead, groups * grouping.width), -1, "little")
    octets = np.ascontiguousarray(_lengthened(octets, grouping.words(count, word) * word.itemsize))
    return np.moveaxis(octets.view(word), -1, axis)


@Pack.shape
def pack_shape(x: Operand, *, axis: int, output_type: np.dtype, **grouping: Any) -> Shape:
    count = x.shape[normal_axis(axis, x.ndim)]
    return resized(x.shape, axis, Grouping.of(**grouping).words(count, np.dtype(output_type)))


@operator(dtype=UINT8)
def Unpack(
    x: Array,
    count: Array,
    *,
    axis: int = -1,
    bits: int | None = None,
    group_size: int | None = None,
    radix: int | None = None,
) -> Array:
    length = unpack_shape(x, count, axis=axis, bits=bits, radix=radix, group_size=group_size)[axis]
    grouping, octets = Grouping.of(bits, radix, group_size), np.ascontiguousarray(np.moveaxis(x, axis, -1)).view(UINT8)
    lead, groups = octets.shape[:-1], grouping.groups(length)
    stream = np.unpackbits(octets, -1, groups * grouping.width, "little").reshape(*lead, groups, grouping.width)
    numbers = stream @ (1 << np.arange(grouping.width))
    codes = (numbers[..., None] // grouping.place_values % grouping.radix).astype(UINT8)
    return np.moveaxis(codes.reshape(*lead, groups * grouping.size)[..., :length], -1, axis)


@Unpack.shape
def unpack_shape(x: Operand, count: Operand, *, axis: int, **grouping: Any) -> tuple[Any, ...]:
    length, words = scalar(count, "the count"), x.shape[normal_axis(axis, x.ndim)]
    if x.dtype is not None:
        agree(words, Grouping.of(**grouping).words(length, x.dtype), "the words given and those that the count needs")
    return resized(x.shape, axis, length)
