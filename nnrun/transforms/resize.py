"""Giving a model other input sizes, also one that was exported with fixed ones."""

import math
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral

from nnrun.graph import Graph, Node, Shape, TensorType, Value, format_shape
from nnrun.graph.errors import InputError, ShapeError, did_you_mean
from nnrun.ops import Emitter
from nnrun.transforms.structure import prune


def resized(graph: Graph, shapes: Mapping[str, Sequence[int]], batch: int | None = None) -> Graph:
    """A copy for inputs of these shapes. `batch` sets the first size of every input that has one."""
    inputs = {value.name: value for value in graph.inputs}
    types = {}
    for name, shape in shapes.items():
        if name not in inputs:
            raise InputError(f"The model has no input named {name!r}.{did_you_mean(name, inputs)}")
        if not isinstance(shape, Collection) or not all(isinstance(size, Integral) for size in shape):
            raise InputError(f"A shape is a list of whole numbers, such as (1, 3, 224, 224), not {shape!r}.")
        old = inputs[name].tensor
        if min(shape, default=0) < 0 or (old.dims is not None and len(shape) != old.ndim):
            raise InputError(f"Input {name!r} is {format_shape(old.dims)}, and cannot be {format_shape(tuple(shape))}.")
        types[name] = TensorType(old.dtype, tuple(map(int, shape)))
    if batch is not None:
        if batch < 1:
            raise InputError(f"The batch size must be positive, not {batch}.")
        for name, value in inputs.items():
            if (old := types.get(name, value.tensor)).dims:
                types[name] = TensorType(old.dtype, (batch, *old.shape[1:]))

    grown = [new.shape[0] for name, new in types.items() if new.dims and (inputs[name].tensor.dims or ())[:1] == (1,)]
    g = Emitter(strict=True)
    g.inputs = [Value(old.name, types.get(old.name, old.type), aliases=old.aliases) for old in graph.inputs]
    copies = {old: old.detached() for old in graph.constants()}
    copies.update(zip(graph.inputs, g.inputs))
    try:
        for node in graph.nodes:
            with g.standing_for(*node.layers):
                operands = _adapted(g, node, [value and copies[value] for value in node.inputs], max(grown, default=1))
            copies.update(zip(node.outputs, g.copy(node, operands)))
    except ShapeError as error:
        wanted = ", ".join(f"{name!r} as {format_shape(type.dims)}" for name, type in types.items())
        raise ShapeError(f"The model cannot take {wanted}, because it has other sizes built in. {error}") from error
    return prune(g.finish({name: copies[value] for name, value in graph.outputs.items()}))


def _adapted(g: Emitter, node: Node, new: list, batch: int) -> list:
    """The node's new operands, with sizes that an exporter wrote down brought up to date where that is unambiguous.

    `batch` is what a batch size of 1 has become.
    """
    if node.op not in ("Reshape", "Resize", "Concat"):
        return new
    if not all(value.tensor.is_static for value in (*node.operands, *filter(None, new), *node.outputs)):
        return new
    before, after, result = node.operands[0].tensor.shape, new[0].tensor.shape, node.outputs[0].tensor.shape
    if node.op == "Reshape" and new[1].weights and len(before) == len(after):
        target = _reshape_target(before, after, result, batch)
        return new if target is None else [new[0], g.constant(target, "int64")]
    if node.op == "Resize" and len(new) == 4 and new[3].weights:
        # An axis that was left alone, like the batch, still is.
        axes = node.attributes["axes"] or range(len(before))
        sizes = [after[a] if size == before[a] else size for a, size in zip(axes, new[3].tensor.sizes())]
        return [*new[:3], g.constant(sizes, "int64")]
    joins_samples = node.op == "Concat" and node.attributes["axis"] % len(result) and result[0] == 1
    if joins_samples and any(x.tensor.shape[0] == batch for x in new):
        # A constant that is joined to every sample, like a class token.
        return [x if x.tensor.shape[0] == batch else g.Expand(x, [batch, *x.tensor.shape[1:]]) for x in new]
    return new


def _reshape_target(before: Shape, after: Shape, result: Shape, batch: int) -> list[int] | None:
    """`result` grown as its input has, or None if an axis that changed is spread over several of the result's."""
    target, result_spans = list(map(int, result)), _spans(result)
    for (start, end), old, new in zip(_spans(before), map(int, before), map(int, after)):
        if old == new:
            continue
        if start == 1 and new == old * batch and target[:1] == [1]:
            target[0] = batch  # which the input may hold merged with another axis, such as the heads
            continue
        holders = [i for i, (a, b) in enumerate(result_spans) if a and end and start % a == 0 and b % end == 0]
        if not holders:
            return None
        # An axis of size 1 fits in several places: best where it is alone, and next best in front.
        axis = min(holders, key=lambda i: (result_spans[i] != (start, end), result_spans[i][0] != start))
        target[axis] = target[axis] * new // old
    return target


def _spans(shape: Shape) -> list[tuple[int, int]]:
    """For each axis, the product of the sizes before it, without and with its own."""
    sizes = list(map(int, shape))
    return [(math.prod(sizes[:axis]), math.prod(sizes[: axis + 1])) for axis in range(len(sizes))]
