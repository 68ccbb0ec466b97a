"""The manual's examples work. A page's `python` blocks run in order, as one script, in a folder that has samples/.

A fragment that cannot run is fenced as `py`, which is highlighted alike.
"""

import re
import shutil

import pytest

from nnrun.ops import OPERATORS
from tests.support import ROOT, SAMPLES

BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
PAGES = [
    page for page in sorted([ROOT / "README.md", *ROOT.glob("docs/*.md")]) if BLOCK.search(page.read_text("utf-8"))
]


@pytest.fixture
def operators_restored():
    before = dict(OPERATORS)
    yield
    OPERATORS.clear()
    OPERATORS.update(before)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch, operators_restored):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for block in BLOCK.finditer(text):
        lines_above = "\n" * text.count("\n", 0, block.start(1))  # so that a traceback points into the page
        exec(compile(lines_above + block[1], page, "exec"), names)
