"""Elementwise work, shapes and indexing, against OpenVINO."""

import numpy as np

from tests.importers.ir.oracle import Layer, each, shares, specified, whole
from tests.support import assert_close, noise

X, Y = noise(2, 3, 4, 5), noise(2, 3, 4, 5, seed=1)
INTS, DIVISORS = whole(-20, 20, 3, 4), np.array([2, -3, 5, -1], np.int32)
FLAGS, TIES = X > 0, np.array([-2.5, -1.5, -0.5, 0.4999, 0.5, 1.5, 2.5, 2.6], np.float32)
MASKS = ("begin_mask", "end_mask", "new_axis_mask", "shrink_axis_mask", "ellipsis_mask")


def ints(*items):
    return np.array(items, np.int64)


def strided(*operands, **masks):
    """By the specification: the CPU plugin goes wrong where a shrunk axis begins at -1."""
    count = len(operands[1])
    masks = {name: (masks.get(name, []) + [0] * count)[:count] for name in MASKS}
    return Layer("StridedSlice-1", *operands, oracle=specified, **masks)


@each(
    *(Layer(f"{name}-1", INTS, DIVISORS) for name in ("Divide", "Mod", "FloorMod", "SquaredDifference", "NotEqual")),
    Layer("Divide-1", INTS, DIVISORS, m_pythondiv=False),
    Layer("FloorMod-1", X, Y),
    Layer("Xor-1", FLAGS, Y > 0),
    *(Layer(f"Bitwise{name}-13", FLAGS, Y > 0) for name in ("And", "Or", "Xor")),
    Layer("BitwiseNot-13", FLAGS),
    *(Layer(f"Bitwise{name}Shift-15", INTS, abs(DIVISORS)) for name in ("Left", "Right")),
    *(Layer("Round-5", TIES, mode=mode) for mode in ("half_to_even", "half_away_from_zero")),
    Layer("Clamp-1", INTS, min=-2.5, max=3.5),
    Layer("Clamp-1", X, min=0.0, max=1.7976931348623157e308),
    Layer("Floor-1", INTS),
    Layer("IsFinite-10", np.array([1, np.nan, np.inf, -np.inf], np.float32)),
    Layer("ErfInv-17", np.array([-1, -0.99, -0.5, 0, 1e-4, 0.9, 1, 2], np.float32)),
    Layer("Convert-1", X * 9, destination_type="i32"),
    Layer("ConvertPromoteTypes-14", X, INTS, promote_unsafe=True),
    Layer("FakeConvert-13", X * 300, 2.0, 0.5, destination_type="f8e4m3"),
    Layer("FakeConvert-13", X, 2.0, destination_type="f8e5m2"),
    Layer("FakeQuantize-1", X, -1.0, 1.5, -3.0, 2.0, levels=255),
    Layer("Identity-16", X),
    Layer("PRelu-1", noise(1, 3, 2, 3), [0.1, 0.2, 0.3]),
    Layer("PRelu-1", X, [0.1, 0.2, 0.3, 0.4, 0.5]),
    Layer("PRelu-1", X, [0.25]),
    *(Layer(name, X * 3) for name in ("HSigmoid-5", "HSwish-4", "Mish-4", "Swish-4", "Gelu-2", "SoftSign-9")),
    Layer("Gelu-7", X, approximation_mode="TANH"),
    Layer("Swish-4", X, 2.0),
    Layer("Swish-4", X, np.array(2, np.float32)),
    Layer("Selu-1", X, [1.5], [1.1]),
    Layer("HardSigmoid-1", X, 0.3, 0.4),
    Layer("Softmax-1", X, axis=1),
)
def test_elementwise(layer):
    layer.check()


@each(
    Layer("ReduceSum-1", X, [], keep_dims=False),
    Layer("ReduceMean-1", X, [-1, 2], keep_dims=True),
    Layer("ReduceMean-1", X, -1, keep_dims=False),
    *(Layer(f"ReduceLogical{name}-1", FLAGS, [1], keep_dims=True) for name in ("And", "Or")),
    Layer("CumSum-3", X, 2, exclusive=True, reverse=True),
    Layer("BatchNormInference-1", [1.0, 2, 3], [0.5, 0, 1], X, [0.1, 0.2, 0.3], [1.0, 2, 4], epsilon=0.01),
    *(Layer("MVN-2", X, eps=0.1, across_channels=across, normalize_variance=True) for across in (True, False)),
    Layer("MVN-6", X, [1, 3], eps=0.1, normalize_variance=True, eps_mode="OUTSIDE_SQRT"),
    Layer("MVN-6", X, [-1], eps=0.1, normalize_variance=False, eps_mode="INSIDE_SQRT"),
    *(Layer("NormalizeL2-1", X, [1], eps=2.0, eps_mode=mode) for mode in ("add", "max")),
    Layer("NormalizeL2-1", X, [], eps=1e-9, eps_mode="add"),
    Layer("GRN-1", X, bias=0.5),
    *(Layer("LRN-1", X, axes, alpha=0.5, beta=0.75, bias=2.0, size=3) for axes in ([1], [2, 3])),
    Layer("LRN-1", X, [1], alpha=0.5, beta=0.75, bias=2.0, size=4),
    Layer("GroupNormalization-12", noise(2, 4, 3), noise(4), noise(4, seed=1), num_groups=2, epsilon=0.01),
)
def test_reductions_and_normalisation(layer):
    layer.check()


@each(
    Layer("Reshape-1", X, [0, -1, 0], special_zero=True),
    Layer("Reshape-1", noise(2, 0), [0, 7], special_zero=False),
    Layer("Squeeze-1", noise(1, 3, 1), [0, 1], fixed_sizes=True),
    Layer("Squeeze-1", noise(1, 3, 1), []),
    Layer("Squeeze-15", noise(1, 3, 1), [-1, 1], allow_axis_skip=True),
    Layer("Transpose-1", X, []),
    Layer("VariadicSplit-1", X, -1, [1, -1, 2]),
    Layer("Broadcast-3", noise(3, 5), [2, 3, 4, 5], [1, 3], mode="explicit"),
    Layer("Broadcast-3", noise(3, 1), [2, 1, 4], mode="bidirectional"),
    Layer("Tile-1", INTS, [2]),
    Layer("Tile-1", INTS, [2, 1, 2]),
    Layer("Range-4", 1.7, 9.9, 2.5, output_type="i32"),
    Layer("Range-1", 1.5, 4.0, 0.5),
    Layer("ShapeOf-3", X, output_type="i32"),
    *(Layer("Pad-1", X, [0, 1, 2, 3], [1, 0, 3, 1], pad_mode=mode) for mode in ("edge", "reflect", "symmetric")),
    *(Layer("Pad-12", X, [0, 0, -2, 3], [0, -1, 3, -3], pad_mode=mode) for mode in ("constant", "edge", "reflect")),
    Layer("Eye-9", 3, 4, -1, [2], output_type="f32"),
    *(Layer("DepthToSpace-1", noise(2, 16, 2, 3, 1), mode=m, block_size=2) for m in ("blocks_first", "depth_first")),
    *(Layer("SpaceToDepth-1", noise(2, 3, 6), mode=m, block_size=2) for m in ("blocks_first", "depth_first")),
    Layer("SpaceToDepth-1", noise(1, 3, 4, 6), mode="depth_first", block_size=2),
    Layer("SpaceToBatch-2", X, [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 1, 1]),
    Layer("BatchToSpace-2", noise(12, 3, 2, 2), [1, 1, 2, 3], [0, 0, 1, 0], [0, 0, 0, 2]),
    Layer("ReorgYolo-2", noise(2, 8, 4, 6), stride=[2]),
    Layer("ShuffleChannels-3", noise(2, 6, 3), axis=1, group=2),
    *(
        Layer("ExtractImagePatches-3", noise(2, 2, 8, 9), sizes=[2, 3], strides=[3, 2], rates=[3, 1], auto_pad=padding)
        for padding in ("valid", "same_upper", "same_lower")
    ),
    Layer(
        "Col2Im-15", noise(8, 9), [4, 4], [2, 2], strides=[1, 1], dilations=[1, 1], pads_begin=[0, 0], pads_end=[0, 0]
    ),
)
def test_shapes(layer):
    layer.check()


@each(
    Layer("Slice-8", X, [3, 0], [0, 9], [-2, 2], [2, -1]),
    strided(X, [1, 1, 0], [2, 1, -1], [1, 1, 2], begin_mask=[1, 0, 0], end_mask=[0, 1, 0]),
    strided(X, [0, 0], [0, 0], [-1, -2], begin_mask=[1, 1], end_mask=[1, 1]),
    strided(X, [-1, 0, 1], [0, 0, 3], [1, 1, 1], shrink_axis_mask=[1], new_axis_mask=[0, 1]),
    strided(
        X,
        [0] * 5,
        [0, 0, 2, 0, 1],
        [1] * 5,
        ellipsis_mask=[0, 1],
        new_axis_mask=[1, 0, 0, 1],
        shrink_axis_mask=[0] * 4 + [1],
    ),
    Layer("SliceScatter-15", X, noise(2, 3, 2, 5), [3], [0], [-2], [2]),
    Layer("Reverse-1", X, [0, 3], mode="index"),
    Layer("Reverse-1", X, [False, True, True, False], mode="mask"),
    Layer("ReverseSequence-1", X, ints(1, 5, 3), batch_axis=1, seq_axis=3),
    Layer("Roll-7", X, [1, -7, 2], [1, -1, 1]),
    Layer("Gather-8", X, ints([0, -1], [4, -5]), 2, batch_dims=0),
    Layer("Gather-8", X, [0, 7], 1, batch_dims=0, fixed_sizes=True),
    Layer("Gather-8", X, whole(-3, 4, 2, 2), 1, batch_dims=1),
    Layer("Gather-7", X, whole(0, 5, 2, 6, 2), 3, batch_dims=1),
    Layer("Gather-7", X, whole(0, 5, 2, 3, 2), -1, batch_dims=-1),
    *(Layer(name, X, whole(0, 4, 2, 3, 2, 1), batch_dims=2) for name in ("GatherND-5", "GatherND-8")),
    Layer("ScatterUpdate-3", X, ints([3], [0]), noise(2, 3, 2, 1, 5), 2),
    *(
        Layer(
            "ScatterElementsUpdate-12", x, ints([0, 1], [0, -1]), x[:2, 2:] + 1, 0, reduction=how, use_init_val=initial
        )
        for x, how in [(abs(INTS), "mean"), *((noise(3, 4), how) for how in ("sum", "prod", "min", "max", "mean"))]
        for initial in (True, False)
    ),
    *(Layer("ScatterNDUpdate-15", INTS, ints([0], [0]), INTS[1:], reduction=how) for how in ("sub", "max")),
    Layer("OneHot-1", ints(0, -1, 2, 5), 3, 5.0, -1.0, axis=0),
    Layer("OneHot-16", ints(0, -1, 2, 5), 3, 5.0, -1.0, axis=-1, negative_indices_mode="normalize"),
    *(Layer("TopK-3", X, 2, axis=2, mode="min", sort=order) for order in ("value", "index")),
    Layer("TopK-11", INTS // 9, 3, axis=1, mode="max", sort="value", stable=True, index_element_type="i64"),
    Layer("NonZero-3", FLAGS, output_type="i32"),
    Layer("Unique-10", INTS // 4, sorted=False, index_element_type="i32", count_element_type="i64"),
    *(
        Layer("Bucketize-3", INTS, [-5.0, 0, 3, 12], with_right_bound=right, output_type="i32")
        for right in (True, False)
    ),
    *(Layer("SearchSorted-15", np.sort(INTS), INTS[:, :3].copy(), right_mode=right) for right in (True, False)),
)
def test_indexing(layer):
    layer.check()


TABLE, IDS, BAGS = noise(6, 2, 3), ints(0, 5, 2, 2), ints(0, 2, 2, 3)


@each(
    Layer("EmbeddingBagOffsetsSum-3", TABLE, IDS, BAGS, 1, noise(4)),
    Layer("EmbeddingBagOffsets-15", TABLE, IDS, BAGS, -1, reduction="mean"),
    Layer("EmbeddingBagPackedSum-3", TABLE, IDS.reshape(2, 2), noise(2, 2)),
    Layer("EmbeddingBagPacked-15", TABLE, IDS.reshape(2, 2), reduction="mean"),
    Layer("EmbeddingSegmentsSum-3", TABLE, IDS, BAGS, 5, 4, noise(4)),
    Layer("SegmentMax-16", noise(4, 3), BAGS, fill_mode="ZERO"),
    Layer("SegmentMax-16", INTS.T.copy(), BAGS, 3, fill_mode="LOWEST"),
    Layer("Histc-17", X, bins=7, min=-1.0, max=1.5, preserve_input_type=False),
    Layer("Histc-17", X, bins=4, min=0.0, max=0.0, preserve_input_type=True),
    Layer("SparseFillEmptyRows-16", noise(3), [5, 4], ints([0, 1], [0, 3], [3, 2]), 9.0),
)
def test_segments(layer):
    layer.check()


Q, K, V = noise(2, 3, 4, 8), noise(2, 3, 6, 8), noise(2, 3, 6, 5)


@each(
    Layer("MatMul-1", noise(4, 3), noise(5, 4), transpose_a=True, transpose_b=True),
    Layer("MatMul-1", noise(5), X, transpose_a=True, transpose_b=True),
    *(Layer("Inverse-14", noise(3, 4, 4), adjoint=adjoint, share=1e-4) for adjoint in (False, True)),
    Layer("ScaledDotProductAttention-13", Q, K, V, causal=False),
    Layer("ScaledDotProductAttention-13", Q, noise(2, 3, 4, 8, seed=1), noise(2, 3, 4, 5), causal=True),
    Layer("ScaledDotProductAttention-13", Q, K, V, shares(4, 6) > 0.3, 0.2, causal=False),
    Layer("ScaledDotProductAttention-13", Q[0], K[0], V[0], noise(1, 4, 6), causal=False),
    Layer("ScaledDotProductAttention-13", Q, K, V, noise(2, 1, 4, 6), 0.2, noise(1, 3, 1, 1), causal=False),
)
def test_matrices(layer):
    layer.check()


def test_grouped_matmul():
    x, w = noise(6, 4), noise(3, 5, 4)
    [y] = Layer("GroupedMatMul-17", x, w, np.array([2, 2, 6], np.int32)).result()
    assert_close(y, np.vstack([x[:2] @ w[0].T, x[2:] @ w[2].T]))
    [y] = Layer("GroupedMatMul-17", x.reshape(3, 2, 4), w).result()
    assert_close(y, x.reshape(3, 2, 4) @ w.transpose(0, 2, 1))


SPECTRUM = noise(2, 5, 6, 2)


@each(
    *(Layer(name, SPECTRUM, [-1, 1]) for name in ("DFT-7", "IDFT-7", "IRDFT-9", "RDFT-9")),
    *(Layer("STFT-15", x, shares(5), 8, 3, transpose_frames=x.ndim == 1) for x in (noise(30), noise(2, 30))),
    Layer("ISTFT-16", noise(5, 6, 2), shares(8) + 0.1, 8, 3, center=False, normalized=False),
    Layer("ISTFT-16", SPECTRUM, shares(6) + 0.1, 8, 2, center=True, normalized=True),
    *(Layer("ISTFT-16", SPECTRUM, shares(8) + 0.1, 8, 2, size, center=True, normalized=False) for size in (7, 20)),
)
def test_signals(layer):
    layer.check()


def test_signal_sizes_cut_and_pad():
    """Against NumPy, since OpenVINO's CPU plugin can crash on these."""

    def pairs(z):
        return np.stack([z.real, z.imag], axis=-1).astype(np.float32)

    z = SPECTRUM[..., 0] + 1j * SPECTRUM[..., 1]
    for name, x, sizes, expected in [
        ("DFT-7", SPECTRUM, [4, -1], pairs(np.fft.fftn(z, (4, 5), (2, 1)))),
        ("IDFT-7", SPECTRUM, [9, 3], pairs(np.fft.ifftn(z, (9, 3), (2, 1)))),
        ("RDFT-9", z.real.copy(), [4, 7], pairs(np.fft.rfftn(z.real, (4, 7), (2, 1)))),
        ("IRDFT-9", SPECTRUM, [4, -1], np.fft.irfftn(z, (4, 8), (2, 1)).astype(np.float32)),
    ]:
        assert_close(*Layer(name, x, [2, 1], sizes).result(), expected)
