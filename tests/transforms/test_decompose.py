"""The decompositions that no ONNX node test reaches, run in ONNX Runtime and held to the operator's reference."""

import math
import random

import numpy as np
import pytest

from nnrun.graph import Dim, TensorType
from nnrun.importers.ir.layers.arithmetic import inverse_erf
from nnrun.ops import interpret
from nnrun.ops.vision.detection_output import CENTER_SIZE, CORNER
from tests.exporters.onnx_support import exported, in_onnxruntime
from tests.ops.checking import f32
from tests.support import assert_close, graph_of, noise


def compare(build, free_sizes=False, **inputs):
    types = {
        name: TensorType(x.dtype, tuple(Dim() if free_sizes else n for n in x.shape)) for name, x in inputs.items()
    }
    graph = graph_of(build, **types)
    [actual], [expected] = in_onnxruntime(exported(graph, opset=13), **inputs), interpret(graph, list(inputs.values()))
    assert_close(actual, expected)
    return actual


@pytest.mark.parametrize("seed", range(60))
def test_detection_output(seed):
    draw, rng = random.Random(seed), np.random.default_rng(seed)
    flags = ["clip_after_nms", "clip_before_nms", "decrease_label_id", "normalized", "share_location"]
    a = {flag: draw.randint(0, 1) for flag in [*flags, "variance_encoded_in_target"]}
    a |= {"code_type": draw.choice([CORNER, CENTER_SIZE]), "background_label_id": draw.choice([-1, 0, 2])}
    a |= {"keep_top_k": draw.choice([-1, 5, 200]), "top_k": draw.choice([-1, 4, 99]), "nms_threshold": 0.3}
    a |= {"confidence_threshold": draw.choice([0.1, 0.7, 2.0]), "input_height": 2, "input_width": 3}
    batch, count, classes = draw.randint(1, 2), 30, 4
    corners = np.sort(rng.random((draw.choice([1, batch]), 2, count, 2, 2), np.float32), axis=3)
    priors = np.pad(corners.reshape(-1, 2, count, 4), [(0, 0)] * 3 + [(1 - a["normalized"], 0)])
    moves = noise(2, batch, count * 4 * (1 if a["share_location"] else classes), seed=seed) / 3
    inputs = {"locations": moves[0], "scores": rng.random((batch, count * classes), np.float32)}
    inputs["priors"] = priors.reshape(len(priors), 2, -1)
    if draw.random() < 0.3:
        inputs |= {"objectness": rng.random((batch, count * 2), np.float32), "refinements": moves[1]}
    compare(lambda g, **x: g.DetectionOutput(*x.values(), objectness_score=0.4, **a), seed % 2, **inputs)


@pytest.mark.parametrize("sizes_known", [False, True])
@pytest.mark.parametrize(
    "op, attributes",
    [
        ("PriorBox", {"min_size": (8.0, 12.0), "max_size": (16.0, 20.0), "aspect_ratio": (2.0,), "flip": 1}),
        ("PriorBox", {"min_size": (30.0,), "step": 7.0, "offset": 0.3, "clip": 1, "variance": (0.1, 0.1, 0.2, 0.2)}),
        ("PriorBox", {"fixed_size": (32.0, 16.0), "density": (2.0, 1.0), "min_size": (30.0,), "step": 8.0}),
        ("PriorBox", {"min_size": (0.2, 0.4), "aspect_ratio": (2.0,), "scale_all_sizes": 0, "step": -1.0}),
        ("PriorBox", {"min_size": (0.2,), "scale_all_sizes": 0, "step": 0.25}),
        ("PriorBoxClustered", {"width": (9.0, 20.0), "height": (15.0, 6.0), "offset": 0.2}),
        ("PriorBoxClustered", {"width": (9.0,), "height": (15.0,), "step_h": 5.0, "step": 8.0, "clip": 0}),
    ],
)
def test_prior_boxes(op, attributes, sizes_known):
    def build(g, grid, image):
        return g.emit(op, [g.Shape(grid), g.Shape(image)], attributes)

    compare(build, not sizes_known, grid=noise(3, 5), image=noise(24, 50))


@pytest.mark.parametrize("levels", [2, 255, 256])
def test_fake_quantize_with_ordinary_reversed_and_empty_ranges(levels):
    low, high = f32([[-1], [1], [0.25]]), f32([[1.5], [-1], [0.25]])
    x = np.tile(np.linspace(-2, 2, 33, dtype=np.float32), (3, 1))
    compare(lambda g, x: g.FakeQuantize(x, low, high, -3.0, 5.0, levels=levels), x=x)


@pytest.mark.parametrize("merge", [0, 1])
@pytest.mark.parametrize("free_sizes", [False, True])
def test_ctc(merge, free_sizes):
    mask = np.ones((12, 3), np.float32)
    mask[7, 1] = mask[0, 2] = 0
    y = compare(
        lambda g, x, m: g.CTCGreedyDecoder(x, m, ctc_merge_repeated=merge), free_sizes, x=noise(12, 3, 3), m=mask
    )
    assert (y[0] >= 0).any() and (y[2] == -1).all()


@pytest.mark.parametrize("shape, target", [((2, 3, 4), [4, -1]), ((0, 3, 4), [3, 4, 0]), ((2, 0), [0, 5, 0])])
def test_a_computed_shape_keeps_its_real_zeros(shape, target):
    def build(g, x, target_):
        return g.Reshape(x, g.Reshape(target_, [len(target)]), allowzero=1)

    compare(build, free_sizes=True, x=noise(*shape), target_=np.array(target))


@pytest.mark.parametrize(
    "mode, nearest_mode",
    [("nearest", way) for way in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")] + [("linear", "floor")],
)
def test_tensorflows_half_pixels(mode, nearest_mode):
    options = {"mode": mode, "nearest_mode": nearest_mode, "coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    compare(lambda g, x: g.Resize(x, None, None, [10, 3], axes=(2, 3), **options), x=noise(1, 2, 4, 6))


def test_erf_of_doubles_keeps_its_digits():
    x = np.array([*np.linspace(-7, 7, 281), 1e-300, -1e-9, np.inf, -np.inf, np.nan])
    [actual] = in_onnxruntime(exported(graph_of(lambda g, x: g.Erf(x), x=x)), x=x)
    np.testing.assert_allclose(actual, list(map(math.erf, x)), rtol=1e-14)


def test_the_inverse_erf_of_ir_runs_in_onnxruntime():
    x = f32([-1, -0.9999999, -0.5, 0, 1e-4, 0.9, 1, 2])
    compare(inverse_erf, x=x)


@pytest.mark.parametrize(
    "build",
    [
        lambda g, x: g.AffineGrid(x, [2, 1, 4, 5], align_corners=1),
        lambda g, x: g.TensorScatter(noise(2, 5, 3), x, [4, 1], mode="circular"),
        lambda g, x: g.CausalConvWithState(x, noise(2, 1, 2), noise(2), activation="silu", outputs=2)[0],
        lambda g, x: g.GroupedMatMul(g.Flatten(x), noise(3, 6, 4), [[2], [0]]),
    ],
)
def test_newer_operators_at_the_oldest_opset(build):
    compare(build, x=noise(2, 2, 3))
