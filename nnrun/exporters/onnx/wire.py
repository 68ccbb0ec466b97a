"""Serialising a model without holding its weights.

Protobuf would copy them all twice. But messages merge when they are concatenated, so each initializer is written as a
further field of the graph, with its bytes passed straight from where they lie.
"""

from collections.abc import Iterator

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, numpy_helper

from nnrun.container.tensors import to_bytes
from nnrun.exporters.files import Chunk, Files
from nnrun.exporters.onnx.schemas import dtype_number
from nnrun.graph import SMALL, STRING, Weights
from nnrun.ops.math.casts import is_narrow, limits

#: Protobuf reads no larger file.
LARGEST_FILE = 2**31 - 1
#: Of external tensors, so that a runtime can map them.
ALIGNMENT = 4096


def files_of(model: ModelProto, initializers: dict[str, Weights], stem: str) -> Files:
    """The model, with its large initializers inside it if they fit, and else in a file beside it."""
    large: list[tuple[TensorProto, Weights]] = []
    for name, weights in initializers.items():
        if weights.size <= SMALL or weights.dtype == STRING:
            model.graph.initializer.append(numpy_helper.from_array(weights.array(), name))
        else:
            large.append((TensorProto(name=name, data_type=dtype_number(weights.dtype), dims=weights.shape), weights))
    size, chunks = _embedded(model, large)
    if size <= LARGEST_FILE:
        return {f"{stem}.onnx": chunks}

    location, offset = f"{stem}.onnx.data", 0
    for tensor, weights in large:
        tensor.data_location = TensorProto.EXTERNAL
        for key, value in (("location", location), ("offset", offset), ("length", _length(weights))):
            tensor.external_data.add(key=key, value=str(value))
        model.graph.initializer.append(tensor)
        offset += _length(weights) + _padding(weights)
    data = (chunk for _, weights in large for chunk in (_contents(weights), bytes(_padding(weights))))
    return {location: data, f"{stem}.onnx": [model.SerializeToString()]}


def _embedded(model: ModelProto, large: list[tuple[TensorProto, Weights]]) -> tuple[int, Iterator[Chunk]]:
    """The size and the chunks of a file that holds everything."""
    heads = []
    for tensor, weights in large:
        head = tensor.SerializeToString() + _field(TensorProto.RAW_DATA_FIELD_NUMBER, _length(weights))
        heads.append(_field(GraphProto.INITIALIZER_FIELD_NUMBER, len(head) + _length(weights)) + head)
    extra = sum(map(len, heads)) + sum(_length(weights) for _, weights in large)
    graph = model.graph.SerializeToString()
    rest = ModelProto(**{field.name: value for field, value in model.ListFields() if field.name != "graph"})
    start = rest.SerializeToString() + _field(ModelProto.GRAPH_FIELD_NUMBER, len(graph) + extra) + graph

    def chunks() -> Iterator[Chunk]:
        yield start
        for head, (_, weights) in zip(heads, large):
            yield head
            yield _contents(weights)

    return len(start) + extra, chunks()


def _field(number: int, length: int) -> bytes:
    """What precedes a field of `length` bytes: its tag, and its length in groups of seven bits."""
    groups = [length >> shift & 0x7F for shift in range(0, length.bit_length() or 1, 7)]
    return bytes([number << 3 | 2, *(group | 0x80 for group in groups[:-1]), groups[-1]])


def _bits(dtype: np.dtype) -> int:
    return limits(dtype).bits if is_narrow(dtype) else 8 * dtype.itemsize


def _length(weights: Weights) -> int:
    return -(-weights.size * _bits(weights.dtype) // 8)


def _padding(weights: Weights) -> int:
    return -_length(weights) % ALIGNMENT


def _contents(weights: Weights) -> Chunk:
    array = weights.read()  # not `stored`, which would keep whatever had to be computed
    return numpy_helper.from_array(array).raw_data if _bits(array.dtype) < 8 else to_bytes(array)
