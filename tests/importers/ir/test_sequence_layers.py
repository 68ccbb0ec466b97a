"""Recurrent layers and decoders, against OpenVINO."""

import numpy as np

from tests.importers.ir.oracle import Fixed, Layer, each, whole
from tests.support import noise

BATCH, STEPS, FEATURES, HIDDEN = 2, 4, 3, 5


def recurrent(name, direction=None, **attributes):
    gates, activations = {"LST": (4, "sigmoid tanh tanh"), "GRU": (3, "sigmoid tanh"), "RNN": (1, "tanh")}[name[:3]]
    lead = [] if direction is None else [1 + (direction == "bidirectional")]
    states = [noise(BATCH, *lead, HIDDEN, seed=seed) for seed in range(1 + (gates == 4))]
    biases = (gates + attributes.get("linear_before_reset", 0)) * HIDDEN
    shapes = (gates * HIDDEN, FEATURES), (gates * HIDDEN, HIDDEN), (biases,)
    weights = [Fixed(noise(*lead, *shape) / 2) for shape in shapes]
    attributes = {"hidden_size": HIDDEN, "activations": activations.split(), "clip": 0.0} | attributes
    if direction is None:
        return Layer(name, noise(BATCH, FEATURES), *states, *weights, **attributes)
    lengths = np.array([STEPS, 2], np.int32)
    return Layer(name, noise(BATCH, STEPS, FEATURES), *states, lengths, *weights, direction=direction, **attributes)


@each(
    *(recurrent(name) for name in ("LSTMCell-4", "GRUCell-3", "RNNCell-3")),
    recurrent("GRUCell-3", linear_before_reset=True),
    recurrent("LSTMCell-4", clip=0.7),
    recurrent("RNNCell-3", activations=["relu"]),
    *(recurrent(f"{name}Sequence-5", way) for name in ("LSTM", "GRU", "RNN") for way in ("reverse", "bidirectional")),
    recurrent("GRUSequence-5", "forward", linear_before_reset=True),
    recurrent("LSTMSequence-5", "bidirectional", activations=["tanh", "relu", "sigmoid"]),
)
def test_recurrent(layer):
    layer.check()


SCORES, LENGTHS = noise(3, 9, 3), np.array([9, 4, 1], np.int32)


@each(
    Layer(
        "CTCGreedyDecoder-1",
        noise(9, 2, 3),
        (np.arange(9)[:, None] < [9, 5]).astype(np.float32),
        ctc_merge_repeated=True,
    ),
    Layer("CTCGreedyDecoderSeqLen-6", SCORES, LENGTHS, merge_repeated=True),
    Layer("CTCGreedyDecoderSeqLen-6", SCORES, LENGTHS, 0, merge_repeated=False, classes_index_type="i64"),
    Layer(
        "GatherTree-1", whole(0, 9, 6, 3, 4), whole(0, 4, 6, 3, 4, seed=1), np.array([6, 3, 5], np.int32), np.int32(7)
    ),
)
def test_decoding(layer):
    layer.check()
