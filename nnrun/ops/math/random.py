"""Operators that draw random numbers. With a seed, each run draws the same ones."""

from typing import Any

import numpy as np

from nnrun.graph import Array
from nnrun.ops.core.operands import Operand, require_data, scalar
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import require, same_shape
from nnrun.ops.math.casts import widened
from nnrun.ops.nn.activations import Softmax
from nnrun.ops.tensor.generators import FLOAT32, given_dtype

INT32 = np.dtype(np.int32)

from_nothing = operator(shape=lambda shape, **_: shape, dtype=lambda dtype, **_: dtype, pure=False)
like_input = operator(shape=same_shape, dtype=given_dtype, pure=False)


def _generator(seed: float | None) -> "np.random.RandomState":
    # NumPy promises that this generator's numbers never change, so a seeded model keeps its results.
    return np.random.RandomState(None if seed is None else int(seed) % 2**32)


@from_nothing
def RandomNormal(
    *,
    shape: tuple[int, ...],
    dtype: np.dtype = FLOAT32,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Array:
    return (mean + scale * _generator(seed).standard_normal(shape)).astype(dtype)


@from_nothing
def RandomUniform(
    *, shape: tuple[int, ...], dtype: np.dtype = FLOAT32, high: float = 1.0, low: float = 0.0, seed: float | None = None
) -> Array:
    return _generator(seed).uniform(low, high, shape).astype(dtype)


@like_input
def RandomNormalLike(
    x: Array, *, dtype: np.dtype | None = None, mean: float = 0.0, scale: float = 1.0, seed: float | None = None
) -> Array:
    return RandomNormal(shape=x.shape, dtype=given_dtype(x, dtype=dtype), mean=mean, scale=scale, seed=seed)


@like_input
def RandomUniformLike(
    x: Array, *, dtype: np.dtype | None = None, high: float = 1.0, low: float = 0.0, seed: float | None = None
) -> Array:
    return RandomUniform(shape=x.shape, dtype=given_dtype(x, dtype=dtype), high=high, low=low, seed=seed)


@like_input
def Bernoulli(probability: Array, *, dtype: np.dtype | None = None, seed: float | None = None) -> Array:
    hits = _generator(seed).random_sample(probability.shape) < widened(probability)
    return hits.astype(given_dtype(probability, dtype=dtype))


@operator(dtype=given_dtype, pure=False)
def Multinomial(logits: Array, *, dtype: np.dtype = INT32, sample_size: int = 1, seed: float | None = None) -> Array:
    draws: Any = _generator(seed).random_sample(multinomial_shape(logits, sample_size=sample_size))
    totals = Softmax(logits.astype(np.float64)).cumsum(-1)
    require_data(logits.shape[1] > 0 and np.isfinite(totals), "each row needs a class that can be drawn")
    classes = [np.searchsorted(row / row[-1], drawn, "right") for row, drawn in zip(totals, draws)]
    return np.array(classes, dtype).reshape(draws.shape)


@Multinomial.shape
def multinomial_shape(logits: Operand, *, sample_size: int, **_: Any) -> tuple[Any, ...]:
    require(logits.ndim == 2, "the input must have a row of log-probabilities for each sample")
    return (logits.shape[0], sample_size)


@operator(shape=same_shape, dtype=[None, bool], pure=False)
def Dropout(
    x: Array, ratio: Array | None = None, training_mode: Array | None = None, *, seed: int | None = None
) -> tuple[Array, Array]:
    """Drops nothing unless it is training. Also gives the mask of what it kept."""
    if training_mode is None or not scalar(training_mode, "training_mode"):
        return x, np.broadcast_to(True, x.shape)
    share = 0.5 if ratio is None else scalar(ratio, "the ratio")
    require_data(0 <= share < 1, f"the ratio must be at least 0 and less than 1, not {share}")
    kept = _generator(seed).random_sample(x.shape) >= share
    return (widened(x) * kept * (1 / (1 - share))).astype(x.dtype), kept
