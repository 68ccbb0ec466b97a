"""Type inference for planning, where time matters: a network repeats its blocks, so each question is asked once."""

from collections.abc import Hashable, Mapping

from nnrun.graph import Node, TensorType, Type, Value
from nnrun.ops import infer, require_room_for


class Inference:
    """Equal types are made the same object, so that a node's inputs can be looked up by identity."""

    def __init__(self) -> None:
        self._types: dict[Hashable, Type] = {}
        self._constants: dict[Value, Type] = {}
        self._answers: dict[Hashable, list[Type]] = {}

    def canonical(self, type: Type) -> Type:
        """Types compare equal whatever their contents, so those must be part of the key, or else nothing is shared."""
        key: Hashable = id(type)
        if isinstance(type, TensorType) and type.contents is None:
            key = type
        elif isinstance(type, TensorType) and type.contents is not None and not type.contents.dtype.hasobject:
            key = type, type.contents.tobytes()
        return self._types.setdefault(key, type)

    def __call__(self, node: Node, types: Mapping[Value, Type]) -> list[Type]:
        """The node's output types. Those in `types` must be canonical."""
        inputs = [None if x is None else types[x] if x.weights is None else self._constant(x) for x in node.inputs]
        question = node.op, len(node.outputs), *node.attributes.items(), *map(id, inputs)
        try:
            answer = self._answers.get(question)
        except TypeError:  # an attribute is an array
            return self._answer(node, inputs)
        if answer is None:
            answer = self._answers[question] = self._answer(node, inputs)
        return answer

    def _answer(self, node: Node, inputs: list[Type | None]) -> list[Type]:
        outputs = infer(node, inputs)
        require_room_for(node, inputs, outputs)
        return [self.canonical(type) for type in outputs]

    def _constant(self, value: Value) -> Type:
        if value not in self._constants:
            self._constants[value] = self.canonical(value.type)
        return self._constants[value]
