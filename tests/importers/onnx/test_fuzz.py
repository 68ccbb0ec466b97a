"""Whatever is done to a model, only nnrun.Error may come out. NNRUN_FUZZ sets the number of cases."""

import os
import random
from contextlib import suppress

import pytest
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import Message
from onnx import ModelProto

import nnrun
from tests.node_cases import node_cases

CASES = int(os.environ.get("NNRUN_FUZZ", 1000))
NUMBERS = [-(2**62), -5, -2, -1, 0, 1, 2, 3, 4, 5, 7, 8, 9, 10, 13, 16, 22, 27, 100, 2**62]


def messages_in(message):
    yield message
    for field, value in message.ListFields():
        if field.type == Field.TYPE_MESSAGE:
            for inner in [value] if isinstance(value, Message) else value:
                yield from messages_in(inner)


def mutate(model, rng, words):
    """Set, drop, repeat or swap one field anywhere, whether or not the message had it."""
    message = rng.choice(list(messages_in(model)))
    present = [field for field, _ in message.ListFields()]
    field = rng.choice(present if present and rng.random() < 0.9 else message.DESCRIPTOR.fields)
    value = getattr(message, field.name)
    new = {
        Field.TYPE_STRING: rng.choice(words),
        Field.TYPE_BYTES: rng.choice([rng.randbytes(rng.randrange(9)), rng.choice(words).encode()]),
        Field.TYPE_FLOAT: rng.choice([0.0, -1.0, 1e30, float("nan"), float("inf")]),
    }.get(field.type, rng.choice(NUMBERS))
    with suppress(ValueError):  # protobuf refuses a number that its field cannot hold
        if isinstance(value, Message) or rng.random() < 0.1:
            message.ClearField(field.name)
        elif isinstance(value, int | float | str | bytes):
            setattr(message, field.name, new)
        elif value and rng.random() < 0.3:
            del value[rng.randrange(len(value))]
        elif field.type == Field.TYPE_MESSAGE:
            value.append(rng.choice(value)) if value else value.add()
        elif value and rng.random() < 0.7:
            value[rng.randrange(len(value))] = new
        else:
            value.append(new)


def try_a_mutant(case, rng, operators):
    model = ModelProto.FromString(case.data)
    words = ["", "com.microsoft", *rng.choices(operators, k=3), *(x for node in model.graph.node for x in node.input)]
    for _ in range(rng.randint(1, 3)):
        mutate(model, rng, words)
    data = bytearray(model.SerializeToString())
    if data and rng.random() < 0.2:
        data[rng.randrange(len(data))] = rng.randrange(256)
    with suppress(nnrun.Error):
        loaded = nnrun.load(bytes(data))
        nnrun.Session(loaded, reference=True).run(dict(zip(loaded.inputs, case.data_sets[0][0])))


@pytest.mark.filterwarnings("ignore")
def test_mutated_models_give_results_or_errors():
    # A mutated Loop may rightly never end.
    cases = [case for case in node_cases() if len(case.data) < 3000 and b"Loop" not in case.data]
    operators = nnrun.supported()["onnx"] + nnrun.supported()["onnx:com.microsoft"]
    for seed in range(CASES):
        rng = random.Random(seed)
        case = rng.choice(cases)
        try:
            try_a_mutant(case, rng, operators)
        except Exception as error:
            error.add_note(f"with seed {seed}, from {case.name}")
            raise
