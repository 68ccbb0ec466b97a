import numpy as np
import pytest

import nnrun
from tests.api.builder.building import built, check
from tests.support import noise

BATCH, TIME, INPUTS, UNITS = 2, 4, 3, 5
EVERYTHING = {"coupled", "peepholes", "layer_norm", "projection", "clip"}
FEATURES = [set(), *({each} for each in sorted(EVERYTHING)), EVERYTHING, EVERYTHING - {"coupled"}]
ACTIVATIONS = {
    "tanh": np.tanh,
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "relu": lambda x: x.clip(0),
    "relu6": lambda x: x.clip(0, 6),
    "none": lambda x: x,
}


def cell_with(features, **settings):
    gates, outputs = 4 - ("coupled" in features), 2 if "projection" in features else UNITS
    optional = {
        "peepholes": {"peepholes": noise(gates - 1, UNITS)},
        "layer_norm": {"layer_norm": noise(gates, UNITS, seed=1)},
        "projection": {"projection": noise(2, UNITS), "projection_bias": noise(2)},
        "clip": {"state_clip": 0.4, "projection_clip": 0.5},
    }
    settings |= {key: value for feature in features for key, value in optional.get(feature, {}).items()}
    return nnrun.LstmCell(noise(gates, UNITS, INPUTS), noise(gates, UNITS, outputs), noise(gates, UNITS), **settings)


def step(cell, x, hidden, state):
    names = "ifco"[-len(cell.weights) :]
    peepholes = {} if cell.peepholes is None else dict(zip(names.replace("c", ""), cell.peepholes))

    def gate(name, state):
        at = names.index(name)
        y = (
            x.astype(float) @ cell.weights[at].T
            + hidden @ cell.recurrent_weights[at].T
            + peepholes.get(name, 0) * state
        )
        if cell.layer_norm is not None:
            y = (y - y.mean(1, keepdims=True)) / y.std(1, keepdims=True) * cell.layer_norm[at]
        return ACTIVATIONS[cell.activation if name == "c" else "sigmoid"](y + cell.bias[at])

    state = gate("f", state) * state + (gate("i", state) if "i" in names else 1 - gate("f", state)) * gate("c", state)
    state = state.clip(-cell.state_clip, cell.state_clip) if cell.state_clip else state
    y = gate("o", state) * ACTIVATIONS[cell.activation](state)
    if cell.projection is not None:
        bound = cell.projection_clip or np.inf
        y = (y @ cell.projection.T + cell.projection_bias).clip(-bound, bound)
    return y, state


def unrolled(cell, x, hidden, state):
    outputs = []
    for time in range(TIME):
        hidden, state = step(cell, x[:, time], hidden, state)
        outputs.append(hidden)
    return np.stack(outputs, 1), hidden, state


def start(cell):
    return [noise(BATCH, cell.recurrent_weights.shape[2], seed=2), noise(BATCH, UNITS, seed=3)]


@pytest.mark.parametrize("features", FEATURES, ids=lambda features: "+".join(sorted(features)))
def test_a_step_and_a_sequence(features):
    cell, x = cell_with(features), noise(BATCH, TIME, INPUTS)
    check(lambda b, x, *rest: b.lstm(x, cell, *rest), [x[:, 0], *start(cell)], step(cell, x[:, 0], *start(cell)))
    check(lambda b, x, *rest: b.sequence_lstm(x, cell, *rest), [x, *start(cell)], unrolled(cell, x, *start(cell)))
    zeros = [0 * each for each in start(cell)]
    check(lambda b, x: b.sequence_lstm(x, cell), [x], unrolled(cell, x, *zeros), free_batch=True)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_time_major_with_each_activation(activation):
    cell, x = cell_with(set(), activation=activation), 3 * noise(BATCH, TIME, INPUTS)
    outputs, *last = unrolled(cell, x, *start(cell))
    inputs, expected = [x.swapaxes(0, 1), *start(cell)], [outputs.swapaxes(0, 1), *last]
    check(lambda b, x, *rest: b.sequence_lstm(x, cell, *rest, time_major=True), inputs, expected)


def test_a_plain_cell_becomes_the_lstm_operator():
    model = built(lambda b, x: b.sequence_lstm(x, cell_with(set())), [noise(BATCH, TIME, INPUTS)])
    assert "LSTM" in {layer.op for layer in model.layers}


@pytest.mark.parametrize(
    ("method", "dtype", "of_x", "of_hidden", "state_scale"),
    [
        ("qlstm", np.int8, (0.02, -3), (0.01, 5), 2**-10),
        ("quantized_lstm", np.uint8, (2**-7, 128), (2**-7, 128), 2**-11),
    ],
)
def test_quantized_steps(method, dtype, of_x, of_hidden, state_scale):
    def quantized(x, scale, zero, dtype):
        return (np.rint(x / scale) + zero).clip(np.iinfo(dtype).min, np.iinfo(dtype).max).astype(dtype)

    real = cell_with(set())
    weights, formats = (
        quantized(real.weights, 0.03, 0, np.int8),
        [(*of_x, dtype), (*of_hidden, dtype), (state_scale, 0, np.int16)],
    )
    inputs = [quantized(x, *each) for x, each in zip([noise(BATCH, INPUTS), *start(real)], formats)]
    seen = [(q.astype(float) - zero) * scale for q, (scale, zero, _) in zip(inputs, formats)]
    results = step(nnrun.LstmCell(weights * 0.03, real.recurrent_weights, real.bias), *seen)
    settings = {"input_quantization": of_x, "hidden_quantization": of_hidden, "state_scale": state_scale}

    def add_layers(b, x, hidden, state):
        cell = nnrun.LstmCell(b.dequantize(weights, 0.03), real.recurrent_weights, real.bias)
        return getattr(b, method)(x, cell, hidden, state, **settings if method == "qlstm" else {})

    check(add_layers, inputs, [quantized(y, *each) for y, each in zip(results, formats[1:])])
