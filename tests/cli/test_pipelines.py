"""Real processes, with real pipes, signals and terminals."""

import contextlib
import importlib.util
import json
import os
import shlex
import shutil
import signal
import subprocess
from subprocess import PIPE

import pytest
from numpy.testing import assert_allclose
from PIL import Image

import nnrun
from tests.cli.support import DIGITS, NNRUN, SEVEN, records
from tests.media.support import speckles
from tests.support import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell, signals and terminals")

INFER = [*NNRUN, "infer", str(DIGITS), "--reference"]


@pytest.fixture
def waiting():
    """A process that has answered for one path, and whose list of paths is still open."""
    command = [*INFER, "--files-from", "-", "--json"]
    with subprocess.Popen(command, cwd=ROOT, stdin=PIPE, stdout=PIPE, stderr=PIPE, text=True, bufsize=1) as process:
        print(SEVEN, file=process.stdin)
        assert json.loads(process.stdout.readline())["top"][0]["label"] == "seven"
        assert process.stderr.readline().startswith("Pictures for")
        yield process


def test_a_closed_pipe_ends_quietly(waiting):
    waiting.stdout.close()
    print(SEVEN, file=waiting.stdin)
    assert (waiting.wait(timeout=60), waiting.stderr.read()) == (141, "")


def test_ctrl_c_ends_quietly(waiting):
    waiting.send_signal(signal.SIGINT)
    assert (waiting.wait(timeout=60), waiting.stderr.read()) == (130, "")


@pytest.mark.skipif(not shutil.which("jq"), reason="needs jq")
def test_from_find_to_jq(tmp_path):
    for name in ("a b.jpg", "c.jpg"):
        shutil.copy(SEVEN, tmp_path / name)
    find = shlex.join(["find", str(tmp_path), "-name", "*.jpg"])
    line = f"{find} | {shlex.join(INFER)} --files-from - --json | jq -r '.top[0].label'"
    assert subprocess.run(line, shell=True, cwd=ROOT, capture_output=True, text=True).stdout == "seven\nseven\n"


def test_a_picture_from_a_pipe_can_be_drawn_on(tmp_path):
    command = [*INFER, "/dev/stdin", "-o", tmp_path / "out.png"]
    subprocess.run(command, cwd=ROOT, input=SEVEN.read_bytes(), capture_output=True, check=True)
    assert Image.open(tmp_path / "out.png").size == (128, 128)


def test_a_password_is_asked_for_on_a_terminal_and_not_shown(tmp_path):
    nnrun.load(DIGITS).save(tmp_path / "digits.nnr", password="sesame")
    ours, theirs = os.openpty()
    command = [*NNRUN, "infer", tmp_path / "digits.nnr", SEVEN, "--reference"]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=theirs, stdout=PIPE, stderr=theirs, start_new_session=True
    ) as process:
        shown = b""
        while b": " not in shown:
            shown += os.read(ours, 4096)
        os.write(ours, b"sesame\n")
        assert b"7  seven" in process.stdout.read()
    shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert (b"Password for" in shown, b"sesame" in shown) == (True, False)


def on_a_terminal(*arguments, **environment):
    ours, theirs = os.openpty()
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": ""} | environment
    with subprocess.Popen([*INFER, *arguments], cwd=ROOT, stdout=theirs, stderr=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", 0) as terminal:  # noqa: PTH123  # Linux ends it with EIO
            while chunk := terminal.read(4096):
                shown += chunk
    return shown.decode()


def test_a_terminal_gets_a_progress_bar_and_styles():
    shown = on_a_terminal(SEVEN, SEVEN, SEVEN)
    assert "1/3" in shown
    assert "\x1b[1m" in shown
    assert shown.count("7  seven") == 3


def test_no_color_turns_styles_off():
    shown = on_a_terminal(SEVEN, NO_COLOR="1")
    assert "7  seven" in shown
    assert "\x1b" not in shown


@pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="needs the ray extra")
def test_ray_gives_the_same_results(tmp_path):
    for seed in range(9):
        speckles(40, 30, seed).save(tmp_path / f"{seed}.png")
    (tmp_path / "4.png").write_text("not a picture")
    flags = [str(tmp_path), "--batch", "2", "--bgr"]
    done = subprocess.run(
        [*INFER, *flags, "--json", "--ray", "local"], cwd=ROOT, capture_output=True, text=True, timeout=180
    )
    spread, here = list(map(json.loads, done.stdout.splitlines())), records(DIGITS, *flags, status=1)
    assert [record["input"] for record in spread] == [record["input"] for record in here], done.stderr
    assert_allclose(*([record["outputs"]["scores"] for record in each] for each in (spread, here)), atol=1e-5)
    note, error = (line for line in done.stderr.splitlines() if not line.startswith("["))  # those are Ray's own
    assert (done.returncode, "BGR" in note, "4.png" in error) == (1, True, True)
