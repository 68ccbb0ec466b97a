"""Every type in OpenVINO's opsets either runs, or is named in the manual as one that does not."""

import re
from pathlib import Path

from nnrun.importers.ir import supported_layers
from nnrun.importers.ir.reader import NEWEST_OPSET
from tests.importers.ir.oracle import ov
from tests.support import ROOT


def test_the_manual_lists_the_types_that_do_not_run():
    tables = (
        Path(ov.__file__).parent / f"include/openvino/opsets/opset{n}_tbl.hpp" for n in range(1, NEWEST_OPSET + 1)
    )
    types = {name for table in tables for name in re.findall(r"(?m)^_OPENVINO_OP_REG\((\w+)", table.read_text())}
    running = {name.lower() for name in supported_layers()} | {"parameter", "result"}
    listed = re.findall(r"(?m)^\| (.*) \| always \|$", (ROOT / "docs/ir.md").read_text())
    assert {name for name in types if name.lower() not in running} == set(re.findall(r"\w+", " ".join(listed)))
