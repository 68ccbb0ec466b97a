"""Parsing a model without copying its weights.

Protobuf's parser copies every byte, and stops at 2 GB. So the outer messages are split into their fields here, and the
parser is given all but the contents of large initializers, which are left where they lie in the file.
"""

from collections.abc import Iterator
from typing import NamedTuple

from google.protobuf.message import DecodeError, Message
from onnx import GraphProto, ModelProto, TensorProto

from nnrun.graph.errors import ModelError
from nnrun.importers.source import Buffer, Source

#: The keys of the `external_data` entries that tell where a tensor's bytes lie in the model file itself.
EMBEDDED = ("nnrun.start", "nnrun.end")
#: Smaller fields are quicker to copy than to take apart.
LARGE = 4096
VARINT, DELIMITED, FIXED_SIZES = 0, 2, {1: 8, 5: 4}


class Span(NamedTuple):
    start: int
    end: int


def parse_model(source: Source) -> ModelProto:
    data, model = source.data, ModelProto()
    try:
        for graph in _merge_except(ModelProto.GRAPH_FIELD_NUMBER, model, data, Span(0, len(data))):
            for initializer in _merge_except(GraphProto.INITIALIZER_FIELD_NUMBER, model.graph, data, graph):
                tensor = model.graph.initializer.add()
                for raw in _merge_except(TensorProto.RAW_DATA_FIELD_NUMBER, tensor, data, initializer):
                    for key, position in zip(EMBEDDED, raw):
                        tensor.external_data.add(key=key, value=str(position))
    except DecodeError as error:
        raise ModelError(f"{source.name} is damaged, or is not ONNX: {error}. Download or export it again.") from error
    if not model.HasField("graph"):
        raise ModelError(f"{source.name} holds no graph: it is cut off, or is not an ONNX model.")
    return model


def _merge_except(number: int, message: Message, data: Buffer, span: Span) -> Iterator[Span]:
    """Merge the span's fields into `message`, but yield the payloads of large ones that have this number."""
    merged = position = span.start
    while position < span.end:
        start = position
        tag, position = _varint(data, position)
        kind = tag & 7
        if kind == VARINT:
            length, position = 0, _varint(data, position)[1]
        elif kind == DELIMITED:
            length, position = _varint(data, position)
        elif kind in FIXED_SIZES:
            length = FIXED_SIZES[kind]
        else:
            raise DecodeError(f"byte {start:,} starts no protobuf field")
        position += length
        if position > len(data):
            raise DecodeError(f"it is cut off at {len(data):,} bytes, and needs at least {position:,}")
        if tag >> 3 == number and length >= LARGE and position <= span.end:
            message.MergeFromString(data[merged:start])
            yield Span(position - length, position)
            merged = position
    message.MergeFromString(data[merged : span.end])


def _varint(data: Buffer, start: int) -> tuple[int, int]:
    """The number, and the position after it."""
    number = 0
    for count, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, start + count + 1
    raise DecodeError(f"it is cut off or garbled at byte {start:,}")
