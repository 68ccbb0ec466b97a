"""Einstein summation."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Shape, TensorType
from nnrun.ops.core.operands import Operand, common_dtype
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, broadcast, in_float32, require

#: A letter, or for an axis that the ellipsis covers, its position counted from the ellipsis's end.
Label = str | int


@operator(dtype=common_dtype)
@in_float32
def Einsum(first: Array, *others: Array, equation: str) -> Array:
    terms, result, sizes = _labelled((first, *others), equation)
    numbers = {label: number for number, label in enumerate(sizes)}
    arguments: list[Any] = []
    for x, term in zip((first, *others), terms):
        arguments += [x, [numbers[label] for label in term]]
    y = np.einsum(*arguments, [numbers[label] for label in result], optimize=bool(others))
    return y.astype(first.dtype, copy=False)


@Einsum.shape
def einsum_shape(*operands: TensorType, equation: str) -> Shape:
    _, result, sizes = _labelled(operands, equation)
    return tuple(sizes[label] for label in result)


@Einsum.cost
def einsum_cost(y: TensorType, *operands: TensorType, equation: str) -> Cost:
    """As the equation is written. With three operands or more, a good order of products takes less."""
    points = math.prod(_labelled(operands, equation)[2].values())
    return Cost(points * (len(operands) - 1), points if len(operands) == 1 and points != y.size else 0)


def _labelled(operands: Sequence[Operand], equation: str) -> tuple[list[list[Label]], list[Label], dict[Label, Any]]:
    """The labels of each operand's axes, those of the result's, and the size that goes with each label."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    texts = left.split(",")
    well_formed = all(re.fullmatch(r"[A-Za-z]*(\.\.\.)?[A-Za-z]*", text) for text in (*texts, right))
    require(well_formed and len(texts) == len(operands), f"{equation!r} is no equation for {len(operands)} operands")
    spreads = [x.ndim - len(text.replace("...", "")) for x, text in zip(operands, texts)]
    terms = [_spelled_out(text, spread) for text, spread in zip(texts, spreads)]
    met: dict[Label, list[Shape]] = defaultdict(list)
    for x, term, text in zip(operands, terms, texts):
        require(len(term) == x.ndim, f"the term {text!r} does not suit {x.ndim} dimensions")
        for label, size in zip(term, x.shape):
            agree(size, x.shape[term.index(label)], f"the sizes of the diagonal {label!r}")
            met[label].append((size,))
    if not arrow:
        right = "..." + "".join(sorted(letter for letter, n in Counter(left).items() if n == 1 and letter.isalpha()))
    result = _spelled_out(right, max(spreads))
    require(len(met.keys() & result) == len(result), f"each letter of {right!r} must occur once, and in an operand")
    return terms, result, {label: broadcast(*sizes)[0] for label, sizes in met.items()}


def _spelled_out(term: str, spread: int) -> list[Label]:
    before, ellipsis, after = term.partition("...")
    return [*before, *range(-spread if ellipsis else 0, 0), *after]
