"""Random numbers. They have the same distribution in OpenVINO, but not the same values."""

import math
from typing import Any

import numpy as np

from nnrun.exporters.ir.table import Translator, translates
from nnrun.graph import TensorType, Value
from nnrun.ops import cast
from nnrun.transforms.decompose.pieces import dtype_of


def _uniform(g: Translator, like: Value | None, stream: int = 1) -> Value:
    """Float32 from 0 up to 1, in the shape of the node's result. Two zero seeds ask OpenVINO for a fresh one."""
    seed = g.node.attributes["seed"]
    seeds: dict[str, Any] = {"global_seed": 0, "op_seed": 0}
    if seed is not None:
        seeds = {"global_seed": int(np.float32(seed).view(np.uint32)), "op_seed": stream}
    sizes = list(g.node.attributes["shape"]) if like is None else g.Shape(like)
    gives = [TensorType(np.dtype(np.float32), g.result.tensor.dims)]
    return g.layer("RandomUniform-8", sizes, np.float32(0), np.float32(1), gives=gives, output_type="f32", **seeds)


@translates("RandomUniform", "RandomUniformLike")
def uniform(g: Translator, like: Any = None, *, low: float, high: float, **_: Any) -> Value:
    return cast(g, g.Add(g.Mul(_uniform(g, like), float(high - low)), float(low)), dtype_of(g.result))


@translates("RandomNormal", "RandomNormalLike")
def normal(g: Translator, like: Any = None, *, mean: float, scale: float, **_: Any) -> Value:
    """By the Box-Muller transform."""
    radius = g.Sqrt(g.Mul(g.Log(g.Sub(1.0, _uniform(g, like))), -2.0))
    y = g.Mul(radius, g.Cos(g.Mul(_uniform(g, like, stream=2), math.tau)))
    return cast(g, g.Add(g.Mul(y, float(scale)), float(mean)), dtype_of(g.result))


@translates("Bernoulli")
def bernoulli(g: Translator, chance: Value, **_: Any) -> Value:
    return cast(g, g.Less(_uniform(g, chance), cast(g, chance, np.float32)), dtype_of(g.result))
