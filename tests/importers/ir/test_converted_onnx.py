"""ONNX's node tests, after OpenVINO has converted them to IR."""

import functools

import pytest

import nnrun
from tests.importers.ir.oracle import CORE, openvino_run, run, written
from tests.node_cases import node_cases

KNOWN_FAILURES = {
    "nnrun's random numbers are not OpenVINO's": "bernoulli_double_expanded bernoulli_seed_expanded",
    "the conversion turns a shift beyond the width into a division by zero, which nnrun refuses": """
        bitshift_right_int32_negative_shift bitshift_right_int32_shift_ge_width
        bitshift_right_int8_negative_shift bitshift_right_int8_shift_ge_width
    """,
    "the conversion takes another axis, and OpenVINO's zeros are then further from 0 than the tolerance": "dft_axis",
    "IR has no sequences, so the converted model takes other inputs": "identity_opt identity_sequence",
}
REASONS = {name: reason for reason, names in KNOWN_FAILURES.items() for name in names.split()}


def marked(case):
    reason = REASONS.get(case.name.removeprefix("test_"))
    return pytest.param(case, id=case.name, marks=[pytest.mark.xfail(reason=reason)] if reason else [])


@functools.cache
def converted(data):
    """None where OpenVINO refuses the model."""
    try:
        return written(CORE.read_model(data))
    except RuntimeError:
        return None


def test_openvino_converts_most_cases():
    """Or the test below could skip them all, and pass."""
    assert sum(converted(case.data) is not None for case in node_cases()) >= 1750


@pytest.mark.parametrize("case", [marked(case) for case in node_cases()])
def test_node(case):
    """The result is ONNX's expected one or, where the conversion changed the meaning, OpenVINO's own for that IR."""
    if not converted(case.data):
        pytest.skip("OpenVINO cannot convert it")
    xml, weights = converted(case.data)
    model = nnrun.load(xml, weights=weights)
    for inputs, expected in case.data_sets:
        inputs = inputs[: len(model.inputs)]  # OpenVINO drops the last ones where it ignores them
        actual = run(model, *inputs)
        try:
            case.assert_matches(actual, expected)
        except AssertionError:
            case.assert_matches(actual, openvino_run(CORE.read_model(xml, weights), *inputs))
