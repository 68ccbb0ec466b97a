"""`nnrun cache`, and the calls behind it."""

import json
import subprocess
import sys
import zipfile

import pytest

import nnrun
from nnrun.engine.backends.cache import sealed, write_entry
from nnrun.engine.backends.cpu import target
from nnrun.engine.backends.cpu.jit.library import kernel_folder
from tests.cli.support import DIGITS, SEVEN, run
from tests.support import ROOT

OTHER = "kernels/0123456789abcdef/gemm.gemm"


def kinds():
    return {entry.kind for entry in nnrun.cache_entries()}


def needs_numba(*arguments):
    script = "import sys; from nnrun.cli.main import main; main(standalone_mode=False); print('numba' in sys.modules)"
    lines = subprocess.check_output([sys.executable, "-c", script, *arguments], cwd=ROOT, text=True).splitlines()
    assert "seven" in lines[2]
    return lines[-1] == "True"


def test_listing_and_clearing_touch_only_entries(cache):
    run("infer", DIGITS, SEVEN)
    write_entry(OTHER, b"code")
    for name in ("notes.txt", "models/mine.onnx", "kernels/python3/kernel.json"):
        write_entry(name, b"not the cache's")
    listed = json.loads(run("cache", "list", "--json").stdout)
    assert (listed[0]["kind"], listed[0]["name"], listed[1]["kind"]) == ("model", str(DIGITS), "kernel")
    assert run("cache").stdout == run("cache", "list").stdout
    assert str(DIGITS) in run("cache").stdout and str(cache) in run("cache").stdout
    run("cache", "clear", "--models")
    assert kinds() == {"kernel"}
    assert nnrun.clear_cache() == sum(entry["bytes"] for entry in listed[1:])
    assert {file.name for file in cache.rglob("*") if file.is_file()} == {"notes.txt", "mine.onnx", "kernel.json"}


def test_a_cache_that_does_not_exist_is_empty(tmp_path, monkeypatch):
    monkeypatch.setenv("NNRUN_CACHE", str(tmp_path / "absent"))
    assert "Models   0" in run("cache").stdout
    assert run("cache", "clear").stderr == "Freed 0 B.\n"
    assert "no kernels for this CPU yet" in run("cache", "export", tmp_path / "k.zip", status=1).stderr


def test_imported_kernels_spare_the_compiler(tmp_path):
    needs_numba("infer", DIGITS, SEVEN)
    write_entry(OTHER, b"code")
    run("cache", "export", tmp_path / "k.zip")
    assert all(name.startswith(kernel_folder(target.host())) for name in zipfile.ZipFile(tmp_path / "k.zip").namelist())
    run("cache", "clear")
    assert not kinds()
    notes = run("cache", "import", tmp_path / "k.zip").stderr
    assert "machine code" in notes and "another CPU" not in notes
    assert not needs_numba("infer", DIGITS, SEVEN)


def test_embedded_kernels_spare_it_only_when_trusted(tmp_path, cache):
    run("tune", DIGITS, "-o", tmp_path / "t.nnr", "--embed-kernels", "--rounds", 5)
    nnrun.clear_cache()
    assert not needs_numba("infer", tmp_path / "t.nnr", SEVEN, "--trust-kernels")
    assert "kernel" not in kinds()
    assert needs_numba("infer", tmp_path / "t.nnr", SEVEN)


def archive(path, members):
    with zipfile.ZipFile(path, "w") as file:
        for name, contents in members.items():
            file.writestr(name, contents)
    return path


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("../outside.txt", None, "is not a kernel's name"),
        ("kernels/0123456789abcdef/../../a.b", None, "is not a kernel's name"),
        ("models/a.nnrun-cache", None, "is not a kernel's name"),
        ("kernels/0123456789abcdef/rows.mean", sealed(OTHER, b"code"), "does not match its digest"),
    ],
)
def test_one_bad_member_refuses_the_whole_archive(tmp_path, name, contents, message):
    nnrun.clear_cache()
    path = archive(tmp_path / "k.zip", {OTHER: sealed(OTHER, b"code"), name: contents or sealed(name, b"code")})
    assert message in run("cache", "import", path, status=1).stderr
    assert not kinds()


def test_what_cannot_be_imported_is_named(tmp_path, monkeypatch):
    good = archive(tmp_path / "k.zip", {OTHER: sealed(OTHER, b"code")})
    assert "for another CPU" in run("cache", "import", good).stderr
    assert "Cannot read" in run("cache", "import", tmp_path / "absent.zip", status=1).stderr
    assert "is not from `nnrun cache export`" in run("cache", "import", SEVEN, status=1).stderr
    monkeypatch.setenv("NNRUN_CACHE", str(good / "cache"))
    assert "Set NNRUN_CACHE" in run("cache", "import", good, status=1).stderr
