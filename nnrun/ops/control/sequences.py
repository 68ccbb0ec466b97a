"""Sequences, which are lists that are never changed in place, and optionals, which are None or their element."""

from functools import reduce
from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Data, Dim, Graph, OptionalType, SequenceType, TensorType, Type, Unknown, type_of
from nnrun.graph.limits import require_room
from nnrun.ops.control.bodies import any_such, either, may_never_run, result_types, unwrapped
from nnrun.ops.core.evaluate import Body
from nnrun.ops.core.registry import free, operator
from nnrun.ops.core.rules import normal_axis, require

FLOAT32 = np.dtype(np.float32)


def element_of(sequence: Any) -> Any:
    """The type of any item. `TensorType()` may describe a sequence too, since it says nothing."""
    sequence = unwrapped(sequence)
    require(isinstance(sequence, SequenceType) or sequence == TensorType(), "its input must be a sequence")
    return any_such(sequence.element) if isinstance(sequence, SequenceType) else TensorType()


def _index(sequence: list[Array], position: Array, spare: int = 0) -> int:
    index, length = position.item(), len(sequence)
    require(-length <= index < length + spare, f"position {index} is out of range for a sequence of {length}")
    return index + length if index < 0 else index


@operator(cost=free)
def SequenceEmpty(*, dtype: np.dtype = FLOAT32) -> list[Array]:
    return []


@SequenceEmpty.types
def sequence_empty_type(*, dtype: np.dtype) -> Type:
    return SequenceType(TensorType(dtype))


@operator(cost=free)
def SequenceConstruct(*tensors: Array) -> list[Array]:
    return list(tensors)


@SequenceConstruct.types
def sequence_construct_type(*tensors: Type) -> Type:
    return SequenceType(reduce(either, tensors, tensors[0]))


@operator(cost=free)
def SequenceInsert(sequence: list[Array], tensor: Array, position: Array | None = None) -> list[Array]:
    index = len(sequence) if position is None else _index(sequence, position, spare=1)
    return [*sequence[:index], tensor, *sequence[index:]]


@SequenceInsert.types
def sequence_insert_type(sequence: Type, tensor: Type, position: Type | None = None) -> Type:
    return SequenceType(either(element_of(sequence), tensor))


@operator(cost=free)
def SequenceErase(sequence: list[Array], position: Array | None = None) -> list[Array]:
    index = _index(sequence, np.array(-1) if position is None else position)
    return sequence[:index] + sequence[index + 1 :]


@SequenceErase.types
def sequence_erase_type(sequence: Type, position: Type | None = None) -> Type:
    return SequenceType(element_of(sequence))


@operator(cost=free)
def SequenceAt(sequence: list[Array], position: Array) -> Array:
    return sequence[_index(sequence, position)]


@SequenceAt.types
def sequence_at_type(sequence: Type, position: Type) -> Type:
    return element_of(sequence)


@operator(shape=lambda sequence: (), dtype=np.int64, cost=free)
def SequenceLength(sequence: list[Array]) -> Array:
    return np.array(len(sequence), np.int64)


@operator(cost=free)
def SplitToSequence(x: Array, split: Array | None = None, *, axis: int = 0, keepdims: int = 1) -> list[Array]:
    """The standard ignores `keepdims` beside any `split`. But PyTorch writes `unbind` as a scalar split without it."""
    axis = normal_axis(axis, x.ndim)
    sizes = _part_sizes(x.shape[axis], split)
    parts = np.split(x, np.cumsum(sizes, dtype=int), axis)[:-1]
    return parts if keepdims or (split is not None and split.ndim == 1) else [part.squeeze(axis) for part in parts]


def _part_sizes(total: int, split: Array | None) -> list[int]:
    if split is not None and split.ndim == 1:
        sizes = split.tolist()
        require(sum(sizes) == total and min(sizes, default=0) >= 0, f"parts of {sizes} do not make up {total}")
        return sizes
    step = 1 if split is None else split.item()
    require(step > 0, "the size of the parts must be positive")
    return [min(step, total - start) for start in range(0, total, step)]


@SplitToSequence.types
def split_to_sequence_type(x: TensorType, split: TensorType | None = None, *, axis: int, keepdims: int) -> Type:
    if x.dims is None or (split and split.dims is None):
        return SequenceType(TensorType(x.dtype))
    axis, is_list = normal_axis(axis, x.ndim), split is not None and split.ndim == 1
    along: list[Any] = [Dim() if split else 1]
    if not (keepdims or is_list):
        along = []
    elif split and split.is_constant and len(sizes := set(split.sizes())) == 1:
        [size] = sizes
        along = [size] if is_list or (size > 0 and x.dims[axis] % size == 0) else along
    return SequenceType(TensorType(x.dtype, (*x.dims[:axis], *along, *x.dims[axis + 1 :])))


@operator(cost=free)
def ConcatFromSequence(sequence: list[Array], *, axis: int, new_axis: int = 0) -> Array:
    require(len(sequence) > 0, "the sequence is empty")
    require_room([sum(x.size for x in sequence)], sequence[0].dtype)
    return np.stack(sequence, axis) if new_axis else np.concatenate(sequence, axis)


@ConcatFromSequence.types
def concat_from_sequence_type(sequence: Type, *, axis: int, new_axis: int) -> Type:
    item = element_of(sequence)
    if item.dims is None:
        return item
    axis = normal_axis(axis, item.ndim + bool(new_axis))
    return TensorType(item.dtype, (*item.dims[:axis], Dim(), *item.dims[axis + (not new_axis) :]))


@operator()
def SequenceMap(
    sequence: list[Array], *others: Data, body: Body, captures: int = 0, outputs: int
) -> tuple[list[Array], ...]:
    own = len(others) - captures
    columns = [x if index < own and isinstance(x, list) else [x] * len(sequence) for index, x in enumerate(others)]
    require(all(len(column) == len(sequence) for column in columns), "its sequences must have one length")
    rows = [body(*items) for items in zip(sequence, *columns)]
    return tuple([row[index] for row in rows] for index in range(outputs))


@SequenceMap.types
def sequence_map_types(sequence: Type, *others: Type, body: Graph, captures: int, outputs: int) -> list[Type]:
    own = len(others) - captures
    items = [element_of(x) if index < own and isinstance(x, SequenceType) else x for index, x in enumerate(others)]
    with may_never_run():
        return [SequenceType(any_such(y)) for y in result_types(body, [element_of(sequence), *items])]


@SequenceMap.cost
def sequence_map_cost(*_: Any, **__: Any) -> Cost:
    raise Unknown  # a sequence's type does not tell its length


@operator(cost=free)
def Optional(element: Data = None, *, type: Type | None = None) -> Data:
    return element


@Optional.types
def optional_type(element: Type | None = None, *, type: Type | None) -> Type:
    return OptionalType(unwrapped(element or type or TensorType()))


@operator(cost=free)
def OptionalHasElement(optional: Data = None) -> Array:
    return np.array(optional is not None)


@OptionalHasElement.types
def optional_has_element_type(optional: Type | None = None) -> Type:
    if isinstance(optional, OptionalType) or optional == TensorType():
        return TensorType(np.dtype(bool), ())
    return type_of(np.array(optional is not None))


@operator(cost=free)
def OptionalGetElement(optional: Data) -> Data:
    require(optional is not None, "the optional is empty")
    return optional


@OptionalGetElement.types
def optional_get_element_type(optional: Type) -> Type:
    return unwrapped(optional)
