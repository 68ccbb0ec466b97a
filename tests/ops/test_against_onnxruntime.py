"""What the node tests leave out: combinations of attributes, drawn with a seed and compared with ONNX Runtime."""

import random

import numpy as np
import pytest

from tests.exporters.onnx_support import exported, in_onnxruntime
from tests.ops.checking import f32, run
from tests.support import assert_close, graph_of, noise


@pytest.fixture(params=range(25))
def draw(request):
    return random.Random(request.param)


def compare(op, x, *constants, outputs=1, share=1e-5, **attributes):
    graph = graph_of(lambda g, x: g.emit(op, [x, *constants], attributes, outputs), x=x)
    # Not the full check: its shape inference scales 10 cells by 0.7 to 6, where ONNX Runtime gives 7.
    theirs = in_onnxruntime(exported(graph, full_check=False), x=x)
    for actual, expected in zip(run(op, x, *constants, outputs=outputs, **attributes), theirs, strict=True):
        assert_close(actual, expected, share)


def ints(draw, low, high, count):
    return tuple(draw.randint(low, high) for _ in range(count))


def geometry(draw, rank):
    return {"strides": ints(draw, 1, 3, rank), "dilations": ints(draw, 1, 2, rank), "pads": ints(draw, 0, 1, 2 * rank)}


@pytest.mark.parametrize("op", ["MaxPool", "AveragePool", "LpPool"])
def test_pooling(op, draw):
    rank = draw.randint(1, 3)
    own = {"MaxPool": "storage_order", "AveragePool": "count_include_pad"}.get(op)
    options = {own: draw.randint(0, 1)} if own else {"p": draw.randint(1, 3)}
    options |= geometry(draw, rank) | {"kernel_shape": ints(draw, 2, 3, rank), "ceil_mode": draw.randint(0, 1)}
    compare(op, noise(2, 2, *ints(draw, 5, 8, rank)), outputs=1 + (op == "MaxPool"), **options)


def test_transposed_convolution(draw):
    rank, group = draw.randint(1, 3), draw.randint(1, 2)
    options = geometry(draw, rank)
    options["output_padding"] = tuple(draw.randrange(stride) for stride in options["strides"])
    if draw.random() < 0.4:
        options |= {"auto_pad": draw.choice(["SAME_UPPER", "SAME_LOWER", "VALID"]), "pads": None}
    x, w = noise(2, 2 * group, *ints(draw, 2, 4, rank)), noise(2 * group, 3, *ints(draw, 3, 4, rank))
    compare("ConvTranspose", x, w, noise(3 * group), group=group, **options)


def test_deformable_convolution(draw):
    x, w, options = noise(2, 4, 6, 7), noise(6, 2, 2, 3), geometry(draw, 2) | {"group": 2}
    groups, counts = draw.choice([1, 2, 4]), run("Conv", x, w, **options).shape[2:]
    offsets, mask = 2 * noise(2, 12 * groups, *counts), noise(2, 6 * groups, *counts)
    compare("DeformConv", x, w, offsets, noise(6), mask, offset_group=groups, **options)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("by_scale", [False, True])
def test_resize(mode, by_scale, draw):
    transformations = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric", "align_corners"]
    if mode == "nearest":
        transformations.remove("half_pixel_symmetric")  # puts the centre on a tie, which rounding noise then breaks
    options = {"mode": mode, "coordinate_transformation_mode": draw.choice(transformations)}
    if mode == "nearest":
        options["nearest_mode"] = draw.choice(["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
    elif mode == "cubic":
        options |= {"exclude_outside": draw.randint(0, 1), "cubic_coeff_a": draw.choice([-0.5, -0.75])}
    if mode != "nearest" and options["coordinate_transformation_mode"] == "half_pixel":
        options["antialias"] = draw.randint(0, 1)
    scales = f32([1, 1, *draw.choices([0.3, 0.5, 0.6, 0.7, 1.5, 2, 2.6], k=2)])
    targets = [scales] if by_scale else [None, np.array([1, 2, *ints(draw, 1, 20, 2)])]
    compare("Resize", noise(1, 2, *ints(draw, 5, 12, 2)), None, *targets, **options)


@pytest.mark.parametrize("size", [2, 6, 14, 26])
def test_ties_in_pytorchs_nearest_resize(size):
    options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    for count in range(2, 90, 4):
        compare("Resize", np.arange(size, dtype=np.float32), None, None, np.array([count]), **options)


@pytest.mark.parametrize("op, gates, functions", [("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3)])
def test_recurrent(op, gates, functions, draw):
    direction, layout = draw.choice(["forward", "reverse", "bidirectional"]), draw.randint(0, 1)
    count = 1 + (direction == "bidirectional")
    options = {"direction": direction, "layout": layout, "hidden_size": 5, "clip": draw.choice([None, 0.8])}
    options["activations"] = tuple(draw.choices(["Sigmoid", "Tanh", "Softsign", "Relu"], k=count * functions))
    if op != "RNN":
        options["input_forget" if op == "LSTM" else "linear_before_reset"] = draw.randint(0, 1)
    weights = [noise(count, 5 * gates, 2), noise(count, 5 * gates, 5) / 3, noise(count, 10 * gates)]
    state = noise(3, count, 5) if layout else noise(count, 3, 5)
    states = [state, -state, noise(count, 15)] if op == "LSTM" else [state]
    x, lengths = noise(3, 4, 2) if layout else noise(4, 3, 2), np.array(ints(draw, 1, 4, 3), np.int32)
    compare(op, x, *weights, lengths, *states, outputs=2 + (op == "LSTM"), **options)


def test_recurrent_activations_take_their_coefficients_in_order():
    options = {"activations": ("HardSigmoid", "Tanh", "LeakyRelu"), "activation_alpha": (0.3, 0.1)}
    compare("LSTM", noise(4, 3, 2), noise(1, 20, 2), noise(1, 20, 5), hidden_size=5, activation_beta=(0.4,), **options)


def test_grid_sample(draw):
    options = {
        "mode": draw.choice(["nearest", "linear", "cubic"]),
        "padding_mode": draw.choice(["zeros", "border", "reflection"]),
        "align_corners": draw.randint(0, 1),
    }
    compare("GridSample", noise(2, 3, *ints(draw, 2, 6, 2)), 1.5 * noise(2, 4, 5, 2), **options)


def test_roi_align(draw):
    options = {
        "coordinate_transformation_mode": draw.choice(["half_pixel", "output_half_pixel"]),
        "mode": draw.choice(["avg", "max"]),
        "sampling_ratio": draw.randint(0, 2),
        "spatial_scale": draw.choice([0.5, 1.0]),
    }
    corners = np.sort(5 + 6 * noise(6, 2, 2, seed=draw.randrange(99)), axis=1).reshape(6, 4)
    items = np.array(ints(draw, 0, 1, 6))
    compare("RoiAlign", noise(2, 3, 8, 9), corners, items, output_height=2, output_width=3, **options)


def test_max_roi_pool(draw):
    corners = np.sort(8 + 8 * noise(6, 2, 2, seed=draw.randrange(99)), axis=1).reshape(6, 4)
    rois = np.column_stack([f32(ints(draw, 0, 1, 6)), corners])
    compare("MaxRoiPool", noise(2, 3, 8, 9), rois, pooled_shape=ints(draw, 1, 4, 2), spatial_scale=0.5)


def test_non_max_suppression(draw):
    boxes, scores = np.abs(noise(2, 40, 4, seed=draw.randrange(99))), noise(2, 3, 40).round(1)
    limits = np.array([draw.randint(0, 20)]), f32([draw.random()]), f32([draw.choice([-1, 0, 0.5])])
    compare("NonMaxSuppression", boxes, scores, *limits, center_point_box=draw.randint(0, 1))


def test_local_response_normalization():
    compare("LRN", noise(2, 7, 3, 3), size=5, alpha=0.5, beta=0.6, bias=2.0)


def test_global_lp_pool():
    compare("GlobalLpPool", noise(2, 3, 4, 5), p=3)


def test_mel_weight_matrix(draw):
    limits = np.array(draw.choice([256, 400])), np.array(16000), f32(draw.choice([0, 20, 125])), f32(7600)
    compare("MelWeightMatrix", np.array(draw.randint(4, 80)), *limits)


def test_tf_idf(draw):
    options = {"mode": draw.choice(["TF", "IDF", "TFIDF"]), "max_skip_count": draw.randint(0, 2)}
    options |= {"min_gram_length": draw.randint(1, 2), "max_gram_length": draw.randint(2, 3)}
    pool = {"pool_int64s": (1, 2, 0, 1, 2, 2, 0, 1, 2), "ngram_counts": (0, 2, 6), "ngram_indexes": (0, 1, 2, 3, 4)}
    compare("TfIdfVectorizer", np.reshape(ints(draw, 0, 2, 24), (2, 12)), weights=(1, 2, 3, 4, 5), **options, **pool)
