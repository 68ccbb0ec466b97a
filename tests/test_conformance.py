"""ONNX's node tests, through the engine that users get. Pick some with `-k`."""

import re

import pytest

from nnrun import onnx_backend
from tests.node_cases import node_cases

#: Every case that does not pass, by a pattern for its whole name, with the reason.
EXPECTED_FAILURES = {}


def marked(case):
    reasons = [reason for pattern, reason in EXPECTED_FAILURES.items() if re.fullmatch(pattern, case.name)]
    return pytest.param(case, id=case.name, marks=[pytest.mark.xfail(reason=reason) for reason in reasons])


@pytest.mark.parametrize("case", [marked(case) for case in node_cases()])
def test_node(case):
    case.check(onnx_backend.prepare(case.model).run)
