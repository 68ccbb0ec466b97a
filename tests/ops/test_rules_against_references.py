"""Every operator's shape rule, element type and cost, held to what its reference does on ONNX's node cases."""

import numpy as np
import pytest

import nnrun
from nnrun.graph import Dim, OptionalType, SequenceType, TensorType, differ, is_known, type_of
from nnrun.ops import OPERATORS, State, cost_of, evaluate, infer
from tests.node_cases import node_cases

#: Operators whose output shapes can depend on more than the inputs' types and the contents of small inputs.
DATA_DEPENDENT = {
    *("Compress", "NonMaxSuppression", "NonZero", "Unique", "ImageDecoder", "StringNormalizer", "StringSplit"),
    *("If", "Loop", "SequenceAt", "ConcatFromSequence"),
}
#: Operators that only multiply and add. On ones, their outputs add up to the number of products.
PRODUCTS = {"MatMul", "MatMulInteger", "Conv", "ConvInteger"}


def exact_type(data):
    if isinstance(data, list):
        shapes = {x.shape for x in data}
        return SequenceType(TensorType(data[0].dtype if data else None, shapes.pop() if len(shapes) == 1 else None))
    return OptionalType(TensorType()) if data is None else type_of(data)


def without_contents(x):
    return TensorType(x.dtype, x.dims)


def without_sizes(x):
    return TensorType(x.dtype, tuple(Dim() for _ in x.dims))


def without_batch(x):
    return TensorType(x.dtype, (Dim(), *x.dims[1:])) if x.dims else x


def without_rank(x):
    return TensorType(x.dtype)


def vaguer(types):
    """Ways to know less about the inputs: about all of them, and about each alone."""
    tensors = [index for index, x in enumerate(types) if isinstance(x, TensorType)]
    for forget in (without_contents, without_batch, without_sizes, without_rank, lambda x: TensorType()):
        for chosen in dict.fromkeys([tuple(tensors), *((index,) for index in tensors)]):
            yield [forget(x) if index in chosen else x for index, x in enumerate(types)]


def describes(type, data):
    if isinstance(type, OptionalType):
        return data is None or describes(type.element, data)
    if isinstance(type, SequenceType):
        return isinstance(data, list) and all(describes(type.element, item) for item in data)
    if not isinstance(data, np.ndarray):
        return type == TensorType()
    if type.dtype is not None and type.dtype != data.dtype:
        return False
    if type.dims is not None and (type.ndim != data.ndim or any(map(differ, type.dims, data.shape))):
        return False
    pairs = () if type.contents is None else zip(type.contents.flat, data.flat, strict=True)
    return all(not is_known(told) or told == real or (told != told and real != real) for told, real in pairs)


def check_rules(node, inputs, outputs):
    types = [value and exact_type(x) for value, x in zip(node.inputs, inputs)]
    inferred = infer(node, types)
    assert all(map(describes, inferred, outputs)), f"{node.op} infers {inferred} from {types}"
    cost = cost_of(node, types, [exact_type(y) for y in outputs])
    if node.op not in DATA_DEPENDENT and all(isinstance(y, np.ndarray) for y in outputs):
        assert all(isinstance(y, TensorType) and y.is_static for y in inferred), f"{node.op} infers only {inferred}"
        assert cost is not None and min(cost.multiply_adds, cost.other) >= 0, f"{node.op} costs {cost}"
    if node.op in PRODUCTS:
        products = evaluate(node, [np.ones_like(x) for x in inputs[:2]])[0].sum(dtype=np.float64)
        is_padded = any(node.attributes.get("pads") or ()) or "SAME" in node.attributes.get("auto_pad", "")
        assert cost.multiply_adds >= products if is_padded else cost.multiply_adds == products

    for vague in vaguer(types):
        inferred = infer(node, vague)
        assert all(map(describes, inferred, outputs)), f"{node.op} infers {inferred} from {vague}"
        if node.op not in DATA_DEPENDENT:
            assert cost_of(node, vague, inferred) in (None, cost), f"{node.op} has another cost for {vague}"


@pytest.mark.parametrize("case", [case for case in node_cases() if not case.is_expanded], ids=lambda case: case.name)
def test_rules_agree_with_the_reference(case):
    graph = nnrun.load(case.data)._graph
    if any(node.op not in OPERATORS for node in graph.walk()):
        pytest.skip("it has an operator without a reference")
    data = {value: value.weights.array() for value in graph.constants()} | dict(zip(graph.inputs, case.data_sets[0][0]))
    checked = set()
    for node in graph.nodes:
        inputs = [value and data[value] for value in node.inputs]
        outputs = evaluate(node, inputs, State())
        data.update(zip(node.outputs, outputs))
        if node.op not in checked:  # function bodies repeat the same few operators hundreds of times
            check_rules(node, inputs, outputs)
            checked.add(node.op)


def test_every_operator_has_a_rule():
    ours = [operator for operator in OPERATORS.values() if operator.reference.__module__.startswith("nnrun.")]
    assert [operator.name for operator in ours if not (operator.shape_rule or operator.type_rule)] == []
