"""The layers without a layout, each against NumPy."""

import math

import numpy as np
import pytest

from tests.api.builder.building import check
from tests.support import noise

X, Y, W = 4 * noise(2, 3, 4), noise(3, 1), noise(5, 12)
POSITIVE, WHOLE = np.abs(X) + 0.5, np.round(X / 4)
SOFT = np.exp(0.5 * X) / np.exp(0.5 * X).sum(1, keepdims=True)
BYTES, BITS = np.uint8([[0, 10, 255], [1, 2, 3]]), np.array([False, False, True, True])

#: The method, its tensors, its other arguments, and the result.
LAYERS = [
    ("fully_connected", [X], {"weights": W.astype(float), "bias": range(5)}, X.reshape(2, 12) @ W.T + np.arange(5)),
    ("matmul", [X, W[:4]], {}, X @ W[:4]),
    ("matmul", [X, Y.T], {"transpose_a": True, "transpose_b": True}, X.mT @ Y),
    ("sigmoid", [X], {}, 1 / (1 + np.exp(-X))),
    ("tanh", [X], {"scale": 2, "gain": 0.5}, 2 * np.tanh(X / 2)),
    ("linear", [X], {"scale": 2, "offset": -1}, 2 * X - 1),
    ("relu", [X], {}, X * (X > 0)),
    ("bounded_relu", [X], {"low": -1, "high": 2}, X.clip(-1, 2)),
    ("soft_relu", [X], {}, np.logaddexp(X, 0)),
    ("leaky_relu", [X], {"slope": 0.2}, np.maximum(X, 0.2 * X)),
    ("prelu", [X], {"slopes": Y}, np.where(X > 0, X, X * Y)),
    ("elu", [X], {"alpha": 2}, np.where(X > 0, X, 2 * np.exp(X) - 2)),
    ("hard_swish", [X], {}, X * (X + 3).clip(0, 6) / 6),
    ("gelu", [X], {}, X * np.vectorize(math.erfc)(-X / 2**0.5) / 2),
    ("softmax", [X], {"axis": 1, "beta": 0.5}, SOFT),
    ("log_softmax", [X], {"axis": 1, "beta": 0.5}, np.log(SOFT)),
    *((name, [X, Y], {}, getattr(np, name)(X, Y)) for name in ("add", "subtract", "multiply", "divide")),
    *((name, [X, Y], {}, getattr(np, name)(X, Y)) for name in ("minimum", "maximum")),
    ("power", [POSITIVE, Y], {}, POSITIVE**Y),
    ("squared_difference", [X, Y], {}, (X - Y) ** 2),
    ("add", [np.int32([1, 2])], {"b": 3}, np.int32([4, 5])),
    *((name, [X], {}, getattr(np, name)(X)) for name in ("abs", "ceil", "floor", "exp", "sin", "square")),
    *((name, [POSITIVE], {}, getattr(np, name)(POSITIVE)) for name in ("log", "sqrt")),
    ("negate", [X], {}, -X),
    ("rsqrt", [POSITIVE], {}, POSITIVE**-0.5),
    *((name, [WHOLE], {"b": 0}, getattr(np, name)(WHOLE, 0)) for name in ("equal", "less", "greater")),
    *((name, [WHOLE], {"b": 0}, getattr(np, name)(WHOLE, 0)) for name in ("not_equal", "less_equal", "greater_equal")),
    ("logical_not", [BITS], {}, ~BITS),
    ("logical_and", [BITS, np.roll(BITS, 1)], {}, np.array([False, False, False, True])),
    ("logical_or", [BITS, np.roll(BITS, 1)], {}, np.array([True, False, True, True])),
    *(
        ("reduce", [X], {"kind": kind, "axes": (0, -1)}, getattr(X, kind)((0, 2)))
        for kind in ("sum", "mean", "min", "max")
    ),
    ("reduce", [X], {"kind": "product", "axes": 1, "keepdims": True}, X.prod(1, keepdims=True)),
    ("reduce", [X], {"kind": "sum", "axes": ()}, X),
    ("mean", [X], {}, X.mean()),
    ("argmax", [X], {}, X.argmax(-1)),
    ("argmin", [X], {"axis": 1}, X.argmin(1)),
    ("reshape", [X], {"shape": (-1, 6)}, X.reshape(4, 6)),
    ("transpose", [X], {"sources": (1, 2, 0)}, np.einsum("abc->bca", X)),
    ("permute", [X], {"destinations": (1, 2, 0)}, np.einsum("abc->cab", X)),
    ("split", [X], {"parts": 2, "axis": -1}, [X[..., :2], X[..., 2:]]),
    ("split", [X], {"parts": [1, 2], "axis": 1}, [X[:, :1], X[:, 1:]]),
    ("slice", [X], {"begin": (1, 0, 1), "size": (1, 2, -1)}, X[1:, :2, 1:]),
    *(
        ("strided_slice", [X], {"index": index}, X[index])
        for index in [-1, np.s_[0, ..., ::-2, None], np.s_[None, :, 1, 3:0:-1], np.s_[1, 2, -3], np.s_[-9::-1], ...]
    ),
    ("pad", [X], {"padding": [0, (1, 2), 1], "value": 7}, np.pad(X, [(0, 0), (1, 2), (1, 1)], constant_values=7)),
    *(
        ("pad", [X], {"padding": [0, (0, 2), (3, 1)], "mode": mode}, np.pad(X, [(0, 0), (0, 2), (3, 1)], mode))
        for mode in ("reflect", "symmetric")
    ),
    ("tile", [X], {"repeats": (2, 1, 3)}, np.tile(X, (2, 1, 3))),
    ("broadcast_to", [Y], {"shape": X.shape}, Y + 0 * X),
    ("reverse", [X], {"axes": (0, -1)}, X[::-1, :, ::-1]),
    ("gather", [X], {"indices": [[2, -3]], "axis": 1}, X[:, [[2, 0]]]),
    ("gather_nd", [X, np.int32([[1, 2], [0, 1]])], {}, X[[1, 0], [2, 1]]),
    ("shape", [X], {}, np.array([2, 3, 4])),
    ("rank", [X], {}, np.array(3)),
    ("cast", [X], {"dtype": "float16"}, X.astype(np.float16)),
    ("cast", [X.astype(np.float16)], {"dtype": np.float32}, X.astype(np.float16).astype(np.float32)),
    ("quantize", [np.float32([-9, 0.26, 99])], {"scale": 0.5, "zero_point": 10}, np.uint8([0, 11, 208])),
    ("quantize", [np.float32([[4, -4]])], {"scale": [1, 2], "dtype": "int8", "axis": 1}, np.int8([[4, -2]])),
    ("dequantize", [BYTES], {"scale": [0.5, 2], "zero_point": [10, 0]}, np.float32([[-5, 0, 122.5], [2, 4, 6]])),
]


@pytest.mark.parametrize(("method", "inputs", "arguments", "expected"), LAYERS, ids=[layer[0] for layer in LAYERS])
def test_layer(method, inputs, arguments, expected):
    check(lambda b, *tensors: getattr(b, method)(*tensors, **arguments), inputs, expected)


def test_concat_and_stack():
    check(lambda b, x: b.concat([x, np.ones((2, 1, 4))], 1), [X], np.hstack([X, np.ones((2, 1, 4))]))
    check(lambda b, x, y: b.stack([x, y], -1), [X, WHOLE], np.stack([X, WHOLE], -1))


def test_a_table_of_python_floats_is_float32():
    check(lambda b, x: b.gather([0.5, 1.5], x), [np.array([1, 0])], np.float32([1.5, 0.5]))


def test_constant_and_fill():
    check(
        lambda b: [b.constant([1.5, 2]), b.fill((2, 1), 7, "int32")], [], [np.float32([1.5, 2]), np.int32([[7], [7]])]
    )
    check(lambda b, x: b.fill(b.cast(b.shape(x), "int32"), 0.5), [X], np.full(X.shape, 0.5), free_batch=True)
