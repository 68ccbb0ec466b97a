import shutil

import numpy as np
import pytest

import nnrun
from nnrun.graph import Cost, Dim, Layer, TensorType, Weights
from tests.layered import layer
from tests.support import SAMPLES, graph_of, model_of, noise

F32 = np.dtype(np.float32)


def unread(*shape):
    """Weights that take no memory."""
    return Weights(F32, shape, F32, lambda: np.broadcast_to(F32.type(1), shape))


def small(g, x):
    x = layer(
        g, "conv", "Conv", x, noise(8, 2, 3, 3), noise(8), group=2, pads=(1,) * 4, strides=(2, 2), dilations=(1, 1)
    )
    x = layer(g, "flat", "Reshape", layer(g, "relu", "Relu", x), [0, -1])
    return layer(g, "dense", "MatMul", x, noise(200, 7))


def test_counts_agree_with_hand_calculation():
    summary = nnrun.summarize(model_of(small, x=noise(1, 4, 10, 10)))
    conv, relu, flat, dense = summary.layers
    assert (conv.name, conv.type, conv.parameters, conv.weight_bytes) == ("conv", "Conv", 8 * 2 * 9 + 8, 608)
    assert conv.cost == Cost(multiply_adds=8 * 5 * 5 * 2 * 9, other=200)
    assert conv.attributes == {"group": 2, "pads": [1, 1, 1, 1], "strides": [2, 2]}
    assert (relu.cost, relu.output_bytes) == (Cost(other=200), 800)
    assert (flat.parameters, flat.attributes) == (0, {"shape": [0, -1]})
    assert dense.cost.multiply_adds == dense.parameters == 1400
    totals = summary.totals
    assert (totals.layers, totals.parameters, totals.multiply_adds, totals.uncounted) == (4, 1552, 5000, 0)
    assert totals.output_bytes == 3 * 800 + 28
    assert list(summary.by_type) == ["Conv", "MatMul", "Relu", "Reshape"]


def test_counts_follow_the_input_shape():
    model = model_of(small, x=TensorType(F32, (Dim("batch"), 4, 10, 10)))
    free = nnrun.summarize(model)
    assert free.layers[0].cost is None and free.totals.uncounted == 4 and free.totals.parameters == 1552
    assert free.plan is None and "--shape" in free.no_plan
    assert nnrun.summarize(model.resized((3, 4, 10, 10))).totals.multiply_adds == 3 * 5000


def test_resnet_50_has_its_known_count():
    def resnet(g, x):
        def conv(x, filters, size, stride=1):
            weights = unread(filters, x.tensor.shape[1], size, size)
            return g.Conv(x, weights, unread(filters), strides=(stride,) * 2, pads=(size // 2,) * 4)

        x = g.MaxPool(g.Relu(conv(x, 64, 7, 2)), kernel_shape=(3, 3), strides=(2, 2), pads=(1,) * 4)
        for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
            for block in range(blocks):
                stride = 2 if block == 0 and width > 64 else 1
                y = conv(g.Relu(conv(g.Relu(conv(x, width, 1)), width, 3, stride)), 4 * width, 1)
                x = g.Relu(g.Add(y, x if block else conv(x, 4 * width, 1, stride)))
        return g.Gemm(g.Flatten(g.GlobalAveragePool(x)), unread(1000, 2048), unread(1000), transB=1)

    totals = nnrun.summarize(model_of(resnet, x=TensorType(F32, (1, 3, 224, 224))), reference=True).totals
    assert (totals.multiply_adds, totals.parameters) == (4_089_184_256, 25_530_472)


@pytest.mark.parametrize("size", [2049, 3_000_001])
def test_more_than_2_to_the_32_operations_are_counted_exactly(size):
    square = TensorType(F32, (size, size))
    summary = nnrun.summarize(model_of(lambda g, a, b: g.MatMul(a, b), a=square, b=square))
    assert summary.totals.multiply_adds == size**3 > 2**32
    assert summary.totals.flops == 2 * size**3


def test_scalars_and_scales_are_settings_and_not_parameters():
    model = model_of(lambda g, x: g.Resize(g.Clip(x, 0.0, 6.0), None, [1.0, 1.0, 2.0, 2.0]), x=noise(1, 1, 4, 4))
    summary = nnrun.summarize(model)
    assert [each.attributes for each in summary.layers] == [{"low": 0, "high": 6}, {"scales": [1, 1, 2, 2]}]
    assert summary.totals.parameters == 0


def test_nodes_that_stand_for_one_layer_make_one_row():
    def build(g, x):
        with g.standing_for(Layer("fc", "FullyConnected")):
            return g.Add(g.MatMul(g.Flatten(x), g.Transpose(noise(5, 120))), noise(5))

    [fc] = nnrun.summarize(model_of(build, x=noise(2, 3, 40))).layers
    assert (fc.type, fc.op, fc.parameters, fc.cost) == ("FullyConnected", "MatMul", 605, Cost(1200, 10))
    assert (list(fc.inputs), fc.output_bytes) == (["x"], 40)


def test_prepared_and_shared_weights_count_once_for_their_first_user():
    def build(g, x):
        w = layer(g, "widen", "Cast", noise(10, 10).astype(np.float16), to=F32)
        return layer(g, "second", "MatMul", layer(g, "first", "MatMul", x, w), w)

    summary = nnrun.summarize(model_of(build, x=noise(1, 10)))
    assert [(each.folded, each.parameters, each.weight_bytes) for each in summary.layers] == [
        (True, 0, 0),
        (False, 100, 200),
        (False, 0, 0),
    ]
    assert summary.totals.layers == 2 and summary.optimised_out == [Layer("widen", "Cast")]


def test_sub_graphs_add_parameters_but_no_work():
    def build(g, x, choice):
        branches = [
            graph_of(lambda g, x, seed=seed: g.MatMul(x, noise(9, 9, seed=seed)), x=noise(1, 9)) for seed in (0, 1)
        ]
        return layer(g, "if", "If", choice, x, then_branch=branches[0], else_branch=branches[1])

    summary = nnrun.summarize(model_of(build, x=noise(1, 9), choice=np.array(True)))
    assert summary.layers[0].bodies["else_branch"][0].cost.multiply_adds == 81
    assert (summary.totals.parameters, summary.totals.multiply_adds, summary.totals.uncounted) == (162, 0, 1)


def test_an_unknown_operator_leaves_the_rest_countable():
    def build(g, x):
        [y] = g.placeholder("acme.Magic", [x], {"power": 9}, [x.type])
        return g.MatMul(y, noise(4, 3))

    summary = nnrun.summarize(model_of(build, x=noise(2, 4)))
    assert (summary.layers[0].cost, summary.layers[0].attributes) == (None, {"power": 9})
    assert summary.totals.multiply_adds == 24
    assert summary.plan is None and "acme.Magic" in summary.no_plan


def test_both_formats_count_alike_even_without_the_bin(tmp_path):
    paths = [SAMPLES / "digits.onnx", SAMPLES / "digits.xml", shutil.copy(SAMPLES / "digits.xml", tmp_path)]
    summaries = [nnrun.summarize(nnrun.load(path)) for path in paths]
    assert {summary.totals.parameters for summary in summaries} == {19_466}
    assert {summary.totals.multiply_adds for summary in summaries[:2]} == {2_216_960}
    assert 0 < summaries[0].plan.arena_bytes < summaries[0].totals.output_bytes
    assert summaries[2].plan is None and "digits.bin" in summaries[2].no_plan
