"""A small model that uses every part of the stored formats, and its answer worked out without nnrun."""

from dataclasses import replace

import numpy as np

import nnrun
from nnrun.graph import MAIN, Dim, Layer, Network, TensorType, Weights
from tests.support import graph_of

PASSWORD = "café au lait"
KEY = bytes(range(32))
MATRIX = np.arange(96, dtype=np.float32).reshape(8, 12) / 16 - 3
PIXELS = np.arange(16, dtype=np.uint8).reshape(2, 8)
SCORES = np.maximum(np.tanh(PIXELS / np.float32(8)) @ MATRIX, 0)
RECIPE = nnrun.Recipe(channels="bgr", mean=(1, 2, 3), std=(8,), fit="letterbox")


def specimen():
    pixels = TensorType(PIXELS.dtype, (Dim("batch"), 8))
    x = TensorType(MATRIX.dtype, pixels.dims)

    def main(g, x):
        half = replace(Weights.of(MATRIX.astype(np.float16)), dtype=MATRIX.dtype)
        branches = {"then_branch": graph_of(lambda g, x: g.Tanh(x), x=x.type)}
        branches["else_branch"] = graph_of(lambda g, x: g.Neg(x), x=x.type)
        x = g.If(np.array(True), x, **branches)
        with g.standing_for(Layer("hidden_dense", "FullyConnected")):
            return {"scores": g.Clip(g.MatMul(x, g.constant(half, name="hidden_matrix")), 0.0, np.inf)}

    stages = {
        "preprocess": graph_of(lambda g, pixels: {"x": g.Div(g.Cast(pixels, to=MATRIX.dtype), 8.0)}, pixels=pixels),
        MAIN: graph_of(main, x=x),
    }
    spare = {"words": Weights.of(np.array(["ja", "猫"], object))}
    details = {"labels": ("a", "b"), "properties": {"licence": "none"}, "tuning": {"some cpu": {}}}
    return nnrun.Model(Network(stages, "specimen", recipe=RECIPE, spare_weights=spare, **details))


def assert_runs(model):
    scores = nnrun.Session(model, reference=True).run({"pixels": PIXELS})["scores"]
    np.testing.assert_allclose(scores, SCORES, atol=1e-5)
