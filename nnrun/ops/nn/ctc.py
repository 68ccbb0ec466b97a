"""Decoding the output of a network trained with connectionist temporal classification."""

from typing import Any

import numpy as np

from nnrun.graph import Array, Cost, Shape, TensorType
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, require


@operator(cost=lambda y, scores, *_, **__: Cost(other=scores.size))
def CTCGreedyDecoder(scores: Array, mask: Array, *, ctc_merge_repeated: int = 1) -> Array:
    """The best class at each step, without blanks (the last class), as floats padded with -1.

    `scores` is by step, sequence and class. A sequence ends at its first 0 in `mask`.
    """
    best = scores.argmax(axis=2).T
    kept = np.logical_and.accumulate(mask.T != 0, axis=1) & (best != scores.shape[2] - 1)
    if ctc_merge_repeated:
        kept[:, 1:] &= best[:, 1:] != best[:, :-1]
    y = np.full(best.shape, -1, scores.dtype)
    y[np.arange(len(scores)) < kept.sum(axis=1, keepdims=True)] = best[kept]
    return y[:, :, None, None]


@CTCGreedyDecoder.shape
def ctc_shape(scores: TensorType, mask: TensorType, **_: Any) -> Shape:
    require(scores.ndim == 3 and mask.ndim == 2, "the scores must have 3 dimensions and the mask 2")
    steps, batch = (agree(*sizes, "the sizes of the scores and the mask") for sizes in zip(scores.shape, mask.shape))
    return (batch, steps, 1, 1)
