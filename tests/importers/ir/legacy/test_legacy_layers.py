"""Legacy layer types and spellings, in small files written here, against plain NumPy."""

# ruff: noqa: E501  # a row of a table is a line

import numpy as np
import pytest

import nnrun
from nnrun.graph import MAIN, Network
from nnrun.graph.errors import ModelError, UnsupportedError
from nnrun.ops import OPERATORS
from nnrun.transforms.resize import resized
from tests.support import assert_close, noise

X, Y = noise(1, 4, 5, 6), noise(1, 4, 5, 6, seed=1)
CHANNELS = np.float32([0.5, 1.5, 2, 3])
PER_CHANNEL = CHANNELS[:, None, None]


class Net:
    """A legacy file under construction. A tensor is known by its layer, port and shape."""

    def __init__(self, version=5, precision="FP32", data=None):
        self.version, self.precision, self.layers, self.edges = version, precision, [], []
        self.data = bytearray() if data is None else data

    def layer(self, type, inputs=(), shapes=(), data="", inner="", name="", **blobs):
        id = len(self.layers)
        for port, (layer, source, _) in enumerate(inputs):
            if layer is not None:
                self.edges.append(f'<edge from-layer="{layer}" from-port="{source}" to-layer="{id}" to-port="{port}"/>')
        outputs = [(id, port, shape) for port, shape in enumerate(shapes, len(inputs))]
        ports = f"<input>{self.ports(enumerate(shape for *_, shape in inputs))}</input>"
        ports += f"<output>{self.ports(output[1:] for output in outputs)}</output>"
        spans = "".join(self.blob(tag, array) for tag, array in blobs.items())
        spans = spans if self.version == 2 else f"<blobs>{spans}</blobs>"
        own = "" if self.version == 7 else f'precision="{self.precision}"'
        data = data if data.startswith("<") else f"<data {data}/>"
        self.layers.append(
            f'<layer id="{id}" name="{name or id}" type="{type}" {own}>{data}{ports}{spans}{inner}</layer>'
        )
        return outputs

    def ports(self, ports):
        own = f'precision="{self.precision}"' if self.version == 7 else ""
        return "".join(
            f'<port id="{id}" {own}>{"".join(f"<dim>{n}</dim>" for n in shape)}</port>' for id, shape in ports
        )

    def blob(self, tag, array):
        own = (
            f'precision="{ {"f": "FP", "i": "I", "u": "U"}[array.dtype.kind] }{array.itemsize * 8}"'
            if self.version == 7
            else ""
        )
        self.data += array.tobytes()
        return f'<{tag} offset="{len(self.data) - array.nbytes}" size="{array.nbytes}" {own}/>'

    def input(self, x, name="x"):
        return self.layer("Input", [], [x.shape], name=name)[0]

    def const(self, x):
        return self.layer("Const", [], [x.shape], custom=x)[0]

    def graph(self):
        return f"<layers>{''.join(self.layers)}</layers><edges>{''.join(self.edges)}</edges>"

    def load(self, more=""):
        xml = f'<net name="test" version="{self.version}" batch="1">{self.graph()}{more}</net>'
        return nnrun.load(xml.encode(), weights=bytes(self.data))


def run(model, *inputs):
    return list(nnrun.Session(model, reference=True).run(dict(zip(model.inputs, inputs, strict=True))).values())


def single(type, data, shape, inputs=(X,), constants=(), version=5, **blobs):
    net = Net(version)
    operands = [*(net.input(x, f"x{index}") for index, x in enumerate(inputs)), *map(net.const, constants)]
    net.layer(type, operands, [shape], data, **blobs)
    return net.load()


def check(type, data, expected, inputs=(X,), **more):
    [actual] = run(single(type, data, expected.shape, inputs, **more), *inputs)
    assert_close(actual, expected.astype(np.float32))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def window_sums(x, axes):
    for axis in axes:
        x = np.apply_along_axis(np.convolve, axis, x, np.ones(3), "same")
    return x


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + 0.01)


ONE_INPUT = [
    ("Power", 'power="2" scale="3" shift="1"', (3 * X + 1) ** 2),
    ("power", 'power="1" scale="1" shift="0"', X),
    ("Copy", "", X),
    ("ReLU", 'negative_slope="0.1"', np.where(X > 0, X, 0.1 * X)),
    ("ReLU6", 'n="1"', X.clip(0, 1)),
    ("Clamp", 'min="-1" max="0.5"', X.clip(-1, 0.5)),
    ("Activation", 'type="tanh"', np.tanh(X)),
    ("Activation", 'type="relu6"', X.clip(0, 6)),
    ("Activation", 'type="elu" alpha="0.5"', np.where(X > 0, X, 0.5 * np.expm1(X))),
    ("ELU", 'alpha="2"', np.where(X > 0, X, 2 * np.expm1(X))),
    ("Logistic", "", sigmoid(X)),
    ("TanH", "", np.tanh(X)),
    ("Neg", "", -X),
    ("SoftMax", "", np.exp(X) / np.exp(X).sum(1, keepdims=True)),
    ("Norm", '<norm_data alpha="0.3" beta="0.75" local-size="3" region="across"/>', X / (1 + 0.1 * window_sums(X**2, [1])) ** 0.75),
    ("LRN", 'alpha="0.9" beta="0.5" k="2" local_size="3" region="same"', X / (2 + 0.1 * window_sums(X**2, [2, 3])) ** 0.5),
    ("MVN", 'across_channels="0" normalize_variance="1" eps="0.01"', standardized(X, (2, 3))),
    ("MVN", 'across_channels="1" normalize_variance="1" eps="0.01"', standardized(X, (1, 2, 3))),
    ("Reshape", 'dim="0,-1,3"', X.reshape(1, -1, 3)),
    ("Reshape", 'axis="2" num_axes="2" dim="30"', X.reshape(1, 4, 30)),
    ("Flatten", 'axis="1" end_axis="2"', X.reshape(1, 20, 6)),
    ("Permute", 'order="0,2,3,1"', X.transpose(0, 2, 3, 1)),
    ("Tile", 'axis="2" tiles="3"', np.tile(X, (1, 1, 3, 1))),
    ("Pad", 'pads_begin="0,0,1,0" pads_end="0,1,0,2" pad_mode="constant" pad_value="7"', np.pad(X, [(0, 0), (0, 1), (1, 0), (0, 2)], constant_values=7)),
    ("Pad", 'pads_begin="0,0,2,0" pads_end="0,0,0,2" pad_mode="symmetric"', np.pad(X, [(0, 0), (0, 0), (2, 0), (0, 2)], "symmetric")),
    ("Crop", 'axis="2,3" offset="1,2" dim="3,4"', X[:, :, 1:4, 2:6]),
    ("Crop", 'axis="2,3" crop_begin="1,2" crop_end="2,0"', X[:, :, 1:3, 2:]),
    ("Crop", '<crop-data><crop axis="1" offset="1" dim="2"/><crop axis="3" offset="0" dim="3"/></crop-data>', X[:, 1:3, :, :3]),
    ("Resample", 'type="caffe.ResampleParameter.NEAREST" factor="2" antialias="0"', X.repeat(2, 2).repeat(2, 3)),
    ("ArgMax", 'axis="1" top_k="1" out_max_val="0"', X.argmax(1, keepdims=True)),
    ("ArgMax", 'top_k="1" out_max_val="1"', np.reshape([X.argmax(), X.max()], (1, 2, 1, 1))),
]  # fmt: skip


@pytest.mark.parametrize(("type", "data", "expected"), ONE_INPUT, ids=[row[0] for row in ONE_INPUT])
def test_layers_of_one_input(type, data, expected):
    check(type, data, expected)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("", X + Y),
        ('operation="sum" coeff=""', X + Y),
        ('operation="sum" coeff="2,-1"', 2 * X - Y),
        ('<elementwise_data operation="prod"/>', X * Y),
        ('operation="mul"', X * Y),
        ('operation="sub"', X - Y),
        ('operation="div"', X / Y),
        ('operation="min"', np.minimum(X, Y)),
        ('operation="squared_diff"', (X - Y) ** 2),
        ('operation="greater_equal"', X >= Y),
        ('operation="not_equal"', X != Y),
        ('operation="logical_xor"', 0 * X),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_eltwise(data, expected):
    check("Eltwise", data, expected, [X, Y])


def test_eltwise_of_three_inputs():
    check("Eltwise", 'operation="max"', np.maximum(np.abs(X), Y), [X, Y, -X])


def test_layers_with_a_number_for_each_channel():
    check("ScaleShift", "", X * PER_CHANNEL, weights=CHANNELS)
    check("ScaleShift", "", X + PER_CHANNEL, biases=CHANNELS)
    check("PReLU", 'channel_shared="0"', np.where(X > 0, X, X * PER_CHANNEL), weights=CHANNELS)
    expected = (X + PER_CHANNEL) / np.sqrt(PER_CHANNEL + 0.5)
    check("BatchNormalization", '<batch_norm_data epsilon="0.5"/>', expected, weights=CHANNELS, biases=-CHANNELS)
    norms = np.sqrt((X**2).sum(1, keepdims=True) + 0.1), np.sqrt((X**2).sum() + 0.1)
    check("Normalize", 'across_spatial="0" channel_shared="0" eps="0.1"', X / norms[0] * PER_CHANNEL, weights=CHANNELS)
    check("Normalize", 'across_spatial="1" channel_shared="1" eps="0.1"', X / norms[1] / 2, weights=CHANNELS[:1])


def test_layers_with_constant_inputs_that_hold_sizes_as_floats():
    check("Reshape", "", X.reshape(1, 12, 10), constants=[np.float32([0, -1, 10])])
    check("Gather", 'axis="3"', X[..., [4, 0]], constants=[np.float32([4, 0])])
    check("Gather", 'axis="3"', X[..., 4], constants=[np.float32([4])])
    check("Squeeze", "", X[0], constants=[np.float32([0])])
    check("ReduceMean", 'keep_dims="False"', X.mean((2, 3)), constants=[np.float32([2, 3])])
    bounds = [np.float32([0, 1, 2]), np.float32([1, 3, 3]), np.float32([1, 1, 1])]
    check("StridedSlice", 'begin_mask="1,0,1" end_mask="1,1,0"', X[:, :3, 2:], constants=bounds)


def test_crop_to_a_reference():
    check("Crop", 'axis="2,3" offset="1,2"', X[:, :, 1:3, 2:5], [X, noise(1, 1, 2, 3)])


def test_gemm():
    a, b, c = noise(1, 2, 3, 4), noise(1, 2, 5, 4), noise(1, 2, 3, 5)
    check("Gemm", 'alpha="2" beta="3" transpose_b="True"', 2 * a @ b.swapaxes(2, 3) + 3 * c, [a, b, c])


@pytest.mark.parametrize("type", ["Split", "Slice"])
def test_split_by_the_sizes_of_its_ports(type):
    net = Net()
    net.layer(type, [net.input(X)], [(1, 1, 5, 6), (1, 3, 5, 6)], 'axis="1"', name="parts")
    model = net.load()
    assert list(model.outputs) == ["parts.0", "parts.1"]
    assert_close(run(model, X)[1], X[:, 1:])


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ('kernel-x="3" kernel-y="2" stride-x="2" stride-y="0" pad-x="1"', {"strides": (1, 2), "pads": (0, 1, 0, 1)}),
        ('kernel-x="3" kernel-y="2" pad-y="1" pad-r="2" pad-b="0" stride="1,1,2,2"', {"pads": (1, 0, 0, 2)}),
        ('kernel-x="3" kernel-y="2" dilation-x="2"', {"dilations": (1, 2)}),
        ('kernel="2,3" pads_begin="1,2"', {"pads": (1, 2, 1, 2)}),
        ('kernel="2,3" pads_begin="9,9" auto_pad="same_lower"', {"auto_pad": "SAME_LOWER"}),
    ],
)
def test_the_spellings_of_a_window(data, expected):
    w, bias = noise(6, 2, 2, 3), noise(6)
    y = OPERATORS["Conv"](X, w, bias, group=2, **expected)
    check("Convolution", f'<convolution_data {data} output="6" group="2"/>', y, version=2, weights=w, biases=bias)


def test_convolution_whose_weights_are_inputs():
    w, bias = noise(6, 4, 1, 1), noise(6)
    check("Convolution", 'kernel="1,1" output="6"', OPERATORS["Conv"](X, w, bias), constants=[w, bias], version=7)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ('pads_begin="1,1"', {"pads": (1, 1, 1, 1)}),
        ('pads_begin="1,1"', {"pads": (1, 1, 1, 1), "output_padding": (1, 1)}),
        ('auto_pad="same_upper"', {"pads": (0, 0, 1, 1)}),
    ],
)
def test_deconvolution(data, expected):
    w = noise(4, 3, 3, 3)
    y = OPERATORS["ConvTranspose"](X, w, group=2, strides=(2, 2), **expected)
    check("Deconvolution", f'kernel="3,3" strides="2,2" output="6" group="2" {data}', y, weights=w)


@pytest.mark.parametrize("pad_value", [0, 1, -1])
def test_binary_convolution_has_its_first_weight_in_the_lowest_bit(pad_value):
    w = np.sign(noise(3, 4, 3, 3))
    y = OPERATORS["Conv"](np.pad(np.sign(X), [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=pad_value), w)
    data = f'mode="xnor-popcount" kernel="3,3" pads_begin="1,1" output="3" pad_value="{pad_value}"'
    check("BinaryConvolution", data, y, [np.sign(X)], weights=np.packbits(w > 0, bitorder="little"))


@pytest.mark.parametrize(
    ("data", "op", "expected"),
    [
        ('pool-method="max"', "MaxPool", {"ceil_mode": 0}),
        ('pool-method="max"', "MaxPool", {"ceil_mode": 1}),
        ('pool-method="max" pad-x="1" pad-y="1"', "MaxPool", {"ceil_mode": 1, "pads": (1, 1, 1, 1)}),
        ('pool-method="avg" pad-x="1"', "AveragePool", {"pads": (0, 1, 0, 1), "count_include_pad": 1}),
        ('pool-method="avg" pad-x="1" exclude-pad="true"', "AveragePool", {"pads": (0, 1, 0, 1)}),
    ],
)
def test_pooling_rounds_as_its_port_says(data, op, expected):
    window = 'kernel-x="2" kernel-y="2" stride-x="2" stride-y="2"'
    y = OPERATORS[op](X, kernel_shape=(2, 2), strides=(2, 2), **expected)
    check("Pooling", f"<pooling_data {window} {data}/>", y, version=2)


@pytest.mark.parametrize("type", ["FullyConnected", "InnerProduct"])
def test_fully_connected(type):
    w, bias = noise(7, X.size), noise(7)
    check(type, '<fc_data out-size="7" alpha="0" beta="0"/>', X.reshape(1, -1) @ w.T + bias, weights=w, biases=bias)


@pytest.mark.parametrize(
    ("type", "data", "expected"),
    [
        ("Interp", 'zoom_factor="2"', [0, 2, 4]),
        ("Interp", 'factor="2" align_corners="1"', [0, 4 / 3, 8 / 3, 4]),
        ("Interp", 'factor="2" align_corners="0"', [0, 2, 4, 4]),
        ("Interp", 'height="5" width="5" factor="1"', [0, 1, 2, 3, 4]),
        ("Resample", 'type="caffe.ResampleParameter.LINEAR" factor="2"', [0, 1, 3, 4]),
    ],
)
def test_linear_resizing(type, data, expected):
    check(type, data, np.tile(expected, (1, 1, len(expected), 1)), [np.tile(np.float32([0, 4]), (1, 1, 2, 1))])


def test_a_factor_follows_a_new_input_size():
    model = single("Interp", 'factor="2" height="0" width="0"', (1, 4, 10, 12))
    model = nnrun.Model(Network({MAIN: resized(model._graph, {"x0": (3, 4, 7, 8)})}))
    assert [type.shape for type in model.outputs.values()] == [(3, 4, 14, 16)]


def test_region_yolo_squashes_all_but_the_sizes_of_its_boxes():
    x = noise(1, 12, 2, 2)
    expected = sigmoid(x)
    expected[:, [2, 3, 8, 9]] = x[:, [2, 3, 8, 9]]
    check("RegionYolo", 'coords="4" classes="1" num="6" mask="0,1" do_softmax="0" axis="1" end_axis="3"', expected, [x])


def test_prior_boxes_take_their_sizes_from_tensors():
    inputs, variances = [noise(1, 8, 1, 2), noise(1, 3, 10, 20)], [0.1, 0.1, 0.2, 0.2] * 2
    expected = np.array([[[0.15, 0.3, 0.35, 0.7, 0.65, 0.3, 0.85, 0.7], variances]])
    common = 'clip="0" step="10" offset="0.5" variance="0.1,0.1,0.2,0.2"'
    check("PriorBox", f'min_size="4" max_size="" aspect_ratio="" flip="1" {common}', expected, inputs)
    check("PriorBoxClustered", f'width="4" height="4" img_h="0" img_w="0" {common}', expected, inputs)


def test_detection_output_with_the_leftovers_of_caffe():
    data = 'num_classes="2" keep_top_k="2" nms_threshold="0.5" clip="1" input_height="-1" input_width="-1" eta="1.0"'
    inputs = [np.zeros((1, 4), "f"), np.float32([[0.1, 0.9]]), np.float32([[[0.5, 0.5, 1.5, 1], [0.1] * 4]])]
    check("DetectionOutput", data, np.array([[[[0, 1, 0.9, 0.5, 0.5, 1, 1], [-1, 0, 0, 0, 0, 0, 0]]]]), inputs)


def step(type, x, states, w, bias):
    """One step of a cell, by the equations in OpenVINO's specification."""
    gates = np.split(np.hstack([x, states[0]]) @ w.T + bias, len(w) // 3, axis=1)
    if type == "RNNCell":
        return [np.tanh(*gates)]
    if type == "GRUCell":
        z, r = sigmoid(gates[0]), sigmoid(gates[1])
        return [(1 - z) * np.tanh(np.hstack([x, r * states[0]]) @ w[6:].T + bias[6:]) + z * states[0]]
    forget, input, candidate, output = gates
    cell = sigmoid(forget) * states[1] + sigmoid(input) * np.tanh(candidate)
    return [sigmoid(output) * np.tanh(cell), cell]


@pytest.mark.parametrize(("type", "gates"), [("RNNCell", 1), ("GRUCell", 3), ("LSTMCell", 4)])
def test_cells(type, gates):
    x, w, bias = noise(2, 5), noise(3 * gates, 8), noise(3 * gates)
    states, net = [noise(2, 3, seed=seed) for seed in range(1 + (gates == 4))], Net()
    operands = [net.input(x), *map(net.const, states)]
    net.layer(type, operands, [(2, 3)] * len(states), 'hidden_size="3"', weights=w, biases=bias)
    for actual, expected in zip(run(net.load(), x), step(type, x, states, w, bias), strict=True):
        assert_close(actual, expected)


@pytest.mark.parametrize("backwards", [False, True])
def test_tensor_iterator(backwards):
    x, net = noise(2, 4, 3), Net()
    body, part = Net(data=net.data), (None, None, (2, 1, 3))
    body.layer("Eltwise", [part, part], [(2, 1, 3)])
    walk = 'axis="1" start="-1" end="0" stride="-1"' if backwards else 'axis="1"'
    maps = f"""
        <port_map>
            <input external_port_id="0" internal_layer_id="0" internal_port_id="0" {walk}/>
            <input external_port_id="1" internal_layer_id="0" internal_port_id="1"/>
            <output external_port_id="2" internal_layer_id="0" internal_port_id="2" {walk}/>
            <output external_port_id="3" internal_layer_id="0" internal_port_id="2"/>
        </port_map>
        <back_edges><edge from-layer="0" from-port="2" to-layer="0" to-port="1"/></back_edges>
        <body>{body.graph()}</body>"""
    net.layer("TensorIterator", [net.input(x), net.const(np.ones((2, 1, 3), "f"))], [x.shape, (2, 1, 3)], inner=maps)
    sums, total = run(net.load(), x)
    assert_close(sums, 1 + (x[:, ::-1].cumsum(1)[:, ::-1] if backwards else x.cumsum(1)))
    assert_close(total, 1 + x.sum(1, keepdims=True))


def test_memory_starts_at_zero_and_lasts_until_a_reset():
    net = Net()
    [before] = net.layer("Memory", [], [X.shape], 'id="r_1" index="1" size="2"')
    [total] = net.layer("Eltwise", [net.input(X), before], [X.shape])
    net.layer("Memory", [total], [], 'id="r_1" index="0" size="2"')
    net.layer("Copy", [total], [X.shape], name="y")
    session = nnrun.Session(net.load())
    for times in (1, 2, 3):
        assert_close(session.run({"x": X})["y"], times * X)
    session.reset()
    assert_close(session.run({"x": X})["y"], X)


def test_an_open_port_is_an_input():
    net = Net(2)
    net.layer("ReLU", [(None, None, X.shape)], [X.shape], name="relu")
    assert list(net.load().inputs) == ["relu/input"]
    assert_close(*run(net.load(), X), X.clip(0))


def test_operands_go_by_port_id_and_not_by_their_place_in_the_file():
    net = Net()
    net.layer("Eltwise", [net.input(X), net.input(Y, "y")], [X.shape], 'operation="sub"')
    net.layers[-1] = net.layers[-1].replace(
        net.ports([(0, X.shape), (1, X.shape)]), net.ports([(1, X.shape), (0, X.shape)])
    )
    assert_close(*run(net.load(), X, Y), X - Y)


@pytest.mark.parametrize("version", [3, 7])
def test_half_precision_is_only_how_weights_are_stored(version):
    net = Net(version, "FP16")
    net.layer("ScaleShift", [net.input(X)], [X.shape], weights=CHANNELS.astype(np.float16))
    assert_close(*run(net.load(), X), X * PER_CHANNEL)
    assert [value.weights.stored_dtype for value in net.load()._graph.constants()] == [np.float16]


def test_means_are_subtracted_and_statistics_ignored():
    net = Net()
    net.layer("ReLU", [net.input(X)], [X.shape], 'quantization_level="I8"')
    means = "".join(f'<channel id="{id}"><mean value="{mean}"/></channel>' for id, mean in enumerate(CHANNELS))
    statistics = "<statistics><layer><name>x</name><min>0</min><max>1</max></layer></statistics>"
    model = net.load(f'<pre-process reference-layer-name="x">{means}</pre-process>{statistics}')
    assert_close(*run(model, X), (X - PER_CHANNEL).clip(0))


def test_a_layer_that_contradicts_its_port_does_not_run():
    with pytest.raises(UnsupportedError, match="give 1x4x10x6, but its port says 1x4x5x12"):
        run(single("Tile", 'axis="2" tiles="2"', (1, 4, 5, 12)), X)


def test_a_blob_of_the_wrong_size_is_refused():
    with pytest.raises(ModelError, match="100 bytes, which is not 6x4x1x1 of f32"):
        single("Convolution", 'kernel="1,1" output="6"', (1, 6, 5, 6), weights=noise(25))


def test_an_unknown_layer_keeps_its_shape_and_is_named():
    model = single("SpatialTransformer", "", (1, 2))
    assert [type.shape for type in model.outputs.values()] == [(1, 2)]
    with pytest.raises(UnsupportedError, match="SpatialTransformer"):
        run(model, X)
