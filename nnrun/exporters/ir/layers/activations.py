"""Activations and softmax."""

import math
from typing import Any

from nnrun.exporters.ir.table import Translator, renames, translates
from nnrun.graph import Value
from nnrun.ops import cast
from nnrun.transforms.decompose.pieces import extent

renames({"Relu": "ReLU-1", "Sigmoid": "Sigmoid-1", "HardSwish": "HSwish-4", "Mish": "Mish-4", "Softplus": "SoftPlus-4"})

translates("Elu")(lambda g, x, *, alpha: g.layer("Elu-1", x, alpha=alpha))
translates("Celu")(lambda g, x, *, alpha: g.Mul(g.Elu(g.Div(x, float(alpha))), float(alpha)))
translates("Selu")(lambda g, x, *, alpha, gamma: g.layer("Selu-1", x, [float(alpha)], [float(gamma)]))
translates("LeakyRelu")(lambda g, x, *, alpha: g.layer("PReLU-1", x, [float(alpha)]))
translates("Swish")(lambda g, x, *, alpha: g.layer("Swish-4", x, None if alpha == 1 else float(alpha)))
translates("Softsign")(lambda g, x: g.Div(x, g.Add(g.Abs(x), 1.0)))
translates("ThresholdedRelu")(lambda g, x, *, alpha: g.Where(g.Greater(x, float(alpha)), x, 0.0))


@translates("Gelu")
def gelu(g: Translator, x: Value, *, approximate: str) -> Value:
    return g.layer("Gelu-7", x, approximation_mode="TANH" if approximate == "tanh" else "ERF")


@translates("HardSigmoid")
def hard_sigmoid(g: Translator, x: Value, *, alpha: float, beta: float) -> Value:
    if math.isclose(alpha, 1 / 6, rel_tol=1e-6) and beta == 0.5:
        return g.layer("HSigmoid-5", x)
    return g.layer("HardSigmoid-1", x, float(alpha), float(beta))


@translates("PRelu")
def prelu(g: Translator, x: Value, slope: Value) -> Value:
    """IR applies a flat slope along the channels, so a slope gets all the input's axes."""
    if slope.tensor.size != 1 and slope.tensor.ndim < x.tensor.ndim:
        slope = g.Unsqueeze(slope, list(range(x.tensor.ndim - slope.tensor.ndim)))
    return g.layer("PReLU-1", x, slope)


@translates("Shrink")
def shrink(g: Translator, x: Value, *, bias: Any, lambd: float) -> Value:
    wide = cast(g, x, "float32")
    moved = g.Sub(wide, g.Mul(g.Sign(wide), float(bias)))
    return g.CastLike(g.Where(g.Greater(g.Abs(wide), float(lambd)), moved, 0.0), x)


@translates("Softmax")
def softmax(g: Translator, x: Value, *, axis: int) -> Value:
    if axis < 0 and x.tensor.dims is None:
        return g.layer("SoftMax-8", x, axis=axis)
    return g.layer("SoftMax-1", x, axis=axis + x.tensor.ndim if axis < 0 else axis)


@translates("LogSoftmax")
def log_softmax(g: Translator, x: Value, *, axis: int) -> Value:
    return g.layer("LogSoftmax-5", x, axis=axis)


@translates("Hardmax")
def hardmax(g: Translator, x: Value, *, axis: int) -> Value:
    return g.OneHot(g.ArgMax(x, axis=axis, keepdims=0), extent(g, x, axis), g.like(x, [0, 1]), axis=axis)
