"""The layers that have a layout, each against plain loops."""

import numpy as np
import pytest

from tests.api.builder.building import check, in_layout
from tests.support import noise

pytestmark = pytest.mark.parametrize("layout", ["nchw", "nhwc"])
X = noise(2, 4, 5, 6)


def check_in(layout, add_layers, x, expected, **options):
    check(add_layers, in_layout(layout, x), in_layout(layout, expected), layout=layout, **options)


def slide(x, window, stride, pads, reduce, fill=0, dilation=1):
    """`reduce` takes a batch x channels x window, and gives a batch x channels."""
    x = np.pad(x.astype(float), [(0, 0), (0, 0), *pads], constant_values=fill)
    spans = [(size - 1) * dilation + 1 for size in window]
    counts = [(size - span) // stride + 1 for size, span in zip(x.shape[2:], spans)]
    cells = [
        reduce(x[..., *(slice(at * stride, at * stride + span, dilation) for at, span in zip(place, spans))])
        for place in np.ndindex(*counts)
    ]
    return np.stack(cells, -1).reshape(*cells[0].shape, *counts)


def convolved(x, w, stride, pads, dilation=1):
    return slide(x, w.shape[2:], stride, pads, lambda v: v.reshape(len(v), -1) @ w.reshape(len(w), -1).T, 0, dilation)


@pytest.mark.parametrize(
    ("shape", "window", "settings", "pads"),
    [
        ((2, 4, 5, 6), (3, 2), {"padding": [(1, 0), 2], "dilation": 2}, [(1, 0), (2, 2)]),
        ((2, 4, 5, 6), (3, 3), {"padding": "same", "stride": 2}, [(1, 1), (0, 1)]),
        ((1, 4, 5, 6), (3, 3), {"padding": "same", "dilation": 2}, [(2, 2), (2, 2)]),
        ((1, 4, 3, 4, 5), (2, 3, 2), {"padding": 1}, [(1, 1)] * 3),
        ((1, 4, 7), (3,), {"padding": "valid"}, [(0, 0)]),
    ],
)
def test_convolution(layout, shape, window, settings, pads):
    x, w, bias = noise(*shape), noise(3, 4, *window), noise(3)
    y = convolved(x, w, settings.get("stride", 1), pads, settings.get("dilation", 1)) + bias.reshape(
        3, *[1] * len(pads)
    )
    check_in(layout, lambda b, x: b.convolution(x, *in_layout(layout, w), bias, **settings), x, y)


def test_grouped_and_depthwise_convolution(layout):
    w = noise(8, 1, 3, 2)
    y = np.concatenate([convolved(X[:, [o // 2]], w[[o]], 1, [(1, 1)] * 2) for o in range(8)], 1)
    check_in(layout, lambda b, x: b.convolution(x, *in_layout(layout, w), padding=1, groups=4), X, y)
    depthwise = w if layout == "nchw" else w.transpose(1, 2, 3, 0)
    check_in(layout, lambda b, x: b.depthwise_convolution(x, depthwise, padding=1), X, y)


@pytest.mark.parametrize(
    ("settings", "kept"),
    [({"padding": 1, "output_padding": (1, 0)}, np.s_[1:11, 1:12]), ({"padding": "same"}, np.s_[:10, :12])],
)
def test_transposed_convolution(layout, settings, kept):
    w, bias, y = noise(3, 4, 3, 3), noise(3), np.zeros((2, 3, 11, 13))
    for row, column in np.ndindex(5, 6):
        y[..., 2 * row : 2 * row + 3, 2 * column : 2 * column + 3] += np.einsum("ni,oihw->nohw", X[..., row, column], w)
    y = y[..., *kept] + bias[:, None, None]
    check_in(layout, lambda b, x: b.transposed_convolution(x, *in_layout(layout, w), bias, stride=2, **settings), X, y)


@pytest.mark.parametrize("x", [X, noise(1, 2, 4, 5, 3)], ids=["2d", "3d"])
@pytest.mark.parametrize(
    ("kind", "count_padding", "reduce"),
    [
        ("max", False, np.nanmax),
        ("average", False, np.nanmean),
        ("average", True, np.nanmean),
        ("l2", False, lambda v, axis: np.sqrt(np.nanmean(v * v, axis))),
    ],
)
def test_pooling(layout, x, kind, count_padding, reduce):
    rank, fill = x.ndim - 2, 0 if count_padding else np.nan
    y = slide(x, [3] * rank, 2, [(1, 1)] * rank, lambda v: reduce(v, tuple(range(2, x.ndim))), fill)
    check_in(layout, lambda b, x: b.pooling(x, kind, 3, stride=2, padding=1, count_padding=count_padding), x, y)


def test_pooling_rounds_up_and_strides_by_its_window(layout):
    y = slide(X, (2, 2), 2, [(0, 1), (0, 0)], lambda v: v.max((2, 3)), -np.inf)
    check_in(layout, lambda b, x: b.pooling(x, "max", 2, round_up=True), X, y)


@pytest.mark.parametrize(
    ("method", "coordinates", "row"),
    [
        ("bilinear", "half_pixel", [0, 4, 10, 16, 20]),
        ("bilinear", "align_corners", [0, 5, 10, 15, 20]),
        ("bilinear", "asymmetric", [0, 6, 12, 18, 20]),
        ("nearest", "half_pixel", [0, 0, 10, 20, 20]),
        ("nearest", "align_corners", [0, 10, 10, 20, 20]),
        ("nearest", "asymmetric", [0, 0, 10, 10, 20]),
    ],
)
def test_resize(layout, method, coordinates, row):
    x, y = np.float32([[[[0, 10, 20]]]]), np.float32([[[row, row]]])
    check_in(layout, lambda b, x: b.resize(x, (2, 5), method, coordinates=coordinates), x, y)


def test_batch_and_instance_norm(layout):
    mean, variance, scale = noise(4), np.float32([1, 2, 3, 4]), noise(4, seed=1)
    y = ((X.T - mean[:, None]) / np.sqrt(variance[:, None] + 0.1) * scale[:, None] + 2).T
    check_in(layout, lambda b, x: b.batch_norm(x, mean, variance, scale, 2, epsilon=0.1), X, y)
    y = (X - X.mean((2, 3), keepdims=True)) / np.sqrt(X.var((2, 3), keepdims=True) + 0.1) * 3 + mean[:, None, None]
    check_in(layout, lambda b, x: b.instance_norm(x, 3, mean, epsilon=0.1), X, y)


def test_l2_norm(layout):
    x, y = np.float32([[[[3, 0]], [[4, 0]]]]), np.float32([[[[0.6, 0]], [[0.8, 0]]]])
    check_in(layout, lambda b, x: b.l2_norm(x), x, y)


@pytest.mark.parametrize("within", [False, True])
def test_local_response_norm(layout, within):
    across = np.stack([(X[:, max(c - 1, 0) : c + 2] ** 2).sum(1) for c in range(4)], 1)
    squares = slide(X**2, (3, 3), 1, [(1, 1)] * 2, lambda v: v.sum((2, 3))) if within else across
    y = X / (2 + 0.3 * squares) ** 0.6
    check_in(layout, lambda b, x: b.local_response_norm(x, 3, alpha=0.3, beta=0.6, bias=2, within_channel=within), X, y)


def test_channel_shuffle(layout):
    x = noise(1, 6, 2, 2)
    check_in(layout, lambda b, x: b.channel_shuffle(x, 2), x, x[:, [0, 3, 1, 4, 2, 5]])


def test_space_and_depth(layout):
    x = noise(1, 3, 4, 6)
    deep = np.concatenate([x[..., row::2, column::2] for row, column in np.ndindex(2, 2)], 1)
    check_in(layout, lambda b, x: b.space_to_depth(x, 2), x, deep)
    check_in(layout, lambda b, x: b.depth_to_space(x, 2), deep, x)


@pytest.mark.parametrize("free_batch", [False, True])
def test_space_and_batch(layout, free_batch):
    margins = [(1, 0), (1, 2)]
    padded = np.pad(X, [(0, 0), (0, 0), *margins])
    batch = np.concatenate([padded[..., row::2, column::3] for row, column in np.ndindex(2, 3)])
    check_in(layout, lambda b, x: b.space_to_batch(x, (2, 3), margins), X, batch, free_batch=free_batch)
    check_in(layout, lambda b, x: b.batch_to_space(x, (2, 3), margins), batch, X, free_batch=free_batch)


def test_a_layer_s_layout_wins_over_the_builder_s(layout):
    check(lambda b, x: b.pooling(x, "max", (5, 6), layout="nchw"), [X], X.max((2, 3), keepdims=True), layout=layout)
