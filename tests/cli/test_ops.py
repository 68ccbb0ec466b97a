import json

from click.testing import CliRunner
from onnx import defs

from nnrun.cli.main import main
from nnrun.graph import OPSET


def ops(*arguments):
    return CliRunner().invoke(main, ["ops", *arguments])


def test_every_standard_operator_is_listed_beside_the_other_formats():
    groups = json.loads(ops("--json").stdout)
    standard = {s.name for s in defs.get_all_schemas_with_history() if not s.domain and s.since_version <= OPSET}
    assert standard <= set(groups["onnx"])
    assert "MatMulNBits" in groups["onnx:com.microsoft"]
    assert "GroupConvolution" in groups["ir"]
    assert "Eltwise" in groups["legacy-ir"]
    assert "DetectionOutput" in set(groups["nnrun"]) - set(groups["onnx"])


def test_a_pattern_and_a_format_narrow_the_list():
    assert ops("fusedconv", "--format", "onnx").stdout == "onnx:com.microsoft (1)\n  FusedConv\n"


def test_a_pattern_that_matches_nothing_fails():
    result = ops("imagined")
    assert (result.exit_code, result.stdout) == (1, "")
    assert "'imagined'" in result.stderr
