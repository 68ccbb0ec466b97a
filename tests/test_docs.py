"""The manual's examples work. A page's blocks run in order, in a folder that has samples/.

- `python` blocks run as one script. A fragment that cannot run is fenced as `py`, which is highlighted alike.
- A `sh` block runs if it mentions samples/, and must succeed. Lines that install nnrun are left out.
- So does a `console` block, whose `$ ` lines must print its other lines. `...` stands for any text.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys

import pytest

from nnrun.engine.planning import custom
from nnrun.ops import OPERATORS
from tests.support import ROOT, SAMPLES

PAGES = sorted([ROOT / "README.md", SAMPLES / "README.md", *ROOT.glob("docs/*.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
INSTALLING = re.compile(r"^(git|cd|pip|python3? -m (venv|pip)|uv (?!run nnrun)|source|\.) ?\b.*", re.MULTILINE)
PRELUDE = 'nnrun() { "$PYTHON" -m nnrun "$@"; }; uv() { shift; "$@"; }; type jq >/dev/null || jq() { cat; }'
#: What a reader would have typed at a prompt, and put in files of their own.
TYPED, WRITTEN = {"NNRUN_PASSWORD": "correct horse"}, {"password.txt": "correct horse", "another.txt": "staple"}


def name_of(page):
    return page.relative_to(ROOT).as_posix()


@pytest.fixture
def operators_restored():
    before = dict(OPERATORS)
    yield
    OPERATORS.clear()
    OPERATORS.update(before)
    custom.REGISTERED.clear()


def shell(script):
    if not shutil.which("bash"):
        pytest.skip("the shell examples need bash")
    return subprocess.run(
        ["bash", "-c", f"{PRELUDE}\n{INSTALLING.sub('', script)}"],
        env=os.environ | {"PYTHON": sys.executable, "PYTHONPATH": str(ROOT), "EDITOR": "true"} | TYPED,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )


def replay(transcript):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", transcript, re.MULTILINE):
        printed = shell(command).stdout
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), f"$ {command}\n{printed}"


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch, operators_restored):
    shutil.copytree(SAMPLES, tmp_path / "samples")
    for name, content in WRITTEN.items():
        (tmp_path / name).write_text(content)
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {}
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        if language == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))  # so that a traceback points into the page
            exec(compile(lines_above + code, page, "exec"), names)
        elif language == "sh" and "samples/" in code:
            result = shell(f"set -ex -o pipefail\n{code}")
            assert result.returncode == 0, result.stdout
        elif language == "console" and "samples/" in code:
            replay(code)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text("utf-8"))
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"
