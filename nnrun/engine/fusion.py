"""Choosing which nodes run as one step. This happens per plan, when every shape is known.

A group runs where its last node stood. Only that node's result may be needed outside it, which `follower` sees to.
"""

from collections.abc import Callable
from dataclasses import dataclass

from nnrun.engine.draft import Draft
from nnrun.engine.expressions import Expression, expression
from nnrun.graph import Node, Value

#: The operators that take an epilogue, with the axis of their results' channels.
CHANNEL_AXIS = {"Conv": 1, "ConvTranspose": 1, "MatMul": -1, "MatMulInteger": -1}
MAX_CHAIN = 12


@dataclass
class Epilogue:
    """What follows a convolution or product: each part is optional, and the order is fixed."""

    nodes: list[Node]
    #: Only of an integer product, which has one always.
    scale: Value | None = None
    bias: Value | None = None
    residual: Value | None = None
    #: A function of the result and of numbers or per-channel constants.
    activation: Expression = None


@dataclass
class Attention:
    """softmax(queries @ keys * scale + mask) @ values"""

    nodes: list[Node]
    scale: float = 1
    mask: Value | None = None


def fused(nodes: list[Node], draft: Draft) -> list[list[Node]]:
    groups: dict[Node, list[Node]] = {}  # by last node
    taken: set[Node] = set()
    for node in nodes:
        if node in taken:
            continue
        found: Attention | Epilogue | None = scaled_product(draft, node, taken.__contains__)
        if node.op in CHANNEL_AXIS and draft.is_native(*node.inputs, *node.outputs):
            found = attention(draft, node, taken.__contains__) or epilogue(draft, node, taken.__contains__)
        group = found.nodes if found else [*_elementwise_sources(draft, node, groups), node]
        taken.update(group)
        groups[group[-1]] = group
    return [groups[node] for node in nodes if node in groups]


def _elementwise_sources(draft: Draft, node: Node, groups: dict[Node, list[Node]]) -> list[Node]:
    """Remove the elementwise groups that only this elementwise node needs, and give their nodes."""
    sources: list[Node] = []
    for value in node.operands if expression(draft, node) else ():
        group = groups.get(value.producer) if value.producer else None
        joins = group and follower(draft, group[-1]) is node and len(sources) + len(group) < MAX_CHAIN
        if group and joins and expression(draft, group[0]):
            sources += groups.pop(group[-1])
    return sources


def follower(draft: Draft, node: Node, excluded: Callable[[Node], bool] = lambda _: False) -> Node | None:
    """The only user of the node's result, if it gives a result of the same shape."""
    user = draft.sole_user(node.outputs[0])
    if user is None or excluded(user) or draft.type(user.outputs[0]).dims != draft.type(node.outputs[0]).dims:
        return None
    return user


def epilogue(draft: Draft, first: Node, excluded: Callable[[Node], bool]) -> Epilogue:
    found = Epilogue([first], bias=first.inputs[2] if len(first.inputs) > 2 else None)
    if first.op == "MatMul" and min(len(draft.shape(x)) for x in first.operands) < 2:
        return found  # a vector's axis is missing from the result
    return _extended(draft, found, excluded)


def scaled_product(draft: Draft, first: Node, excluded: Callable[[Node], bool]) -> Epilogue | None:
    """An integer product with constant weights, whose result becomes float32 and is scaled by column."""
    if first.op != "MatMulInteger" or not all(map(draft.is_bytes, first.operands)):
        return None
    x, w, x_zero, w_zero = [*first.inputs, None, None][:4]
    if not (x and w and draft.is_constant(w, w_zero) and len(draft.shape(w)) == 2 <= len(draft.shape(x))):
        return None
    cast = follower(draft, first, excluded)
    product = cast and cast.op == "Cast" and follower(draft, cast, excluded)
    scale = cast and product and product.op == "Mul" and _other_operand(product, cast.outputs[0])
    if not (cast and product and scale and draft.is_native(scale)) or (x_zero and draft.type(x_zero).size > 1):
        return None
    if draft.type(scale).size != (1, *draft.shape(scale))[-1]:
        return None
    return _extended(draft, Epilogue([first, cast, product], scale), excluded)


def _extended(draft: Draft, found: Epilogue, excluded: Callable[[Node], bool]) -> Epilogue:
    first, shape = found.nodes[0], draft.shape(found.nodes[0].outputs[0])

    def is_per_channel(operand: Expression) -> bool:
        if not isinstance(operand, Value):
            return isinstance(operand, int | float)
        aligned = (1,) * (len(shape) - len(draft.shape(operand))) + draft.shape(operand)
        return draft.is_constant(operand) and draft.type(operand).size == aligned[CHANNEL_AXIS[first.op]]

    while found.activation is None and (user := follower(draft, found.nodes[-1], excluded)):
        result = found.nodes[-1].outputs[0]
        other = _other_operand(user, result) if user.op == "Add" and found.residual is None else None
        function = expression(draft, user)
        if other and found.bias is None and is_per_channel(other):
            found.bias = other
        elif other and draft.shape(other) == shape and not is_depthwise(draft, first):
            found.residual = other
        elif function and function[1] is result and all(map(is_per_channel, function[2:])):
            found.activation = function
        else:
            break
        found.nodes.append(user)
    return found


def is_depthwise(draft: Draft, node: Node) -> bool:
    return (
        node.op == "Conv"
        and 1 < node.attributes["group"] == draft.shape(node.operands[1])[0] == draft.shape(node.operands[0])[1]
    )


def attention(draft: Draft, first: Node, excluded: Callable[[Node], bool]) -> Attention | None:
    if first.op != "MatMul" or min(len(draft.shape(x)) for x in first.operands) < 2:
        return None
    found, rank = Attention([first]), len(draft.shape(first.outputs[0]))
    user = follower(draft, first, excluded)
    match user and expression(draft, user):
        case ("multiply" | "divide" as function, Value(), float(number)) if user and 0 < number < 1e30:
            found.scale = number if function == "multiply" else 1 / number
            found.nodes.append(user)
            user = follower(draft, user, excluded)
    if user and user.op == "Add" and (mask := _other_operand(user, found.nodes[-1].outputs[0])):
        found.mask = mask
        found.nodes.append(user)
        user = follower(draft, user, excluded)
    if user is None or user.op != "Softmax" or user.attributes["axis"] not in (-1, rank - 1):
        return None
    weights, last = user.outputs[0], draft.sole_user(user.outputs[0])
    if last is None or excluded(last) or last.op != "MatMul" or last.inputs[1] is weights:
        return None
    if not draft.is_native(*last.inputs) or draft.shape(last.outputs[0])[:-1] != draft.shape(weights)[:-1]:
        return None
    found.nodes += [user, last]
    return found


def _other_operand(node: Node, value: Value) -> Value | None:
    return next((operand for operand in node.operands if operand is not value), None)
