"""Files and names as people really have them give the same result, in every command."""

import codecs
import locale
import shutil

import numpy as np
import pytest

import nnrun
from tests.cli.support import DIGITS, SEVEN, records, run
from tests.support import model_of, noise

NAME = '输入: "é", <b>&'


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (folder := tmp_path / "模型 été, 2").mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.mark.parametrize("suffix", ["XML", "ONNX", "JSON", "NNR"])
def test_every_command_takes_any_path_and_any_name(suffix, folder):
    path, copy = folder / f"数字 é.{suffix}", folder / f"副本.{suffix}"
    np.save(folder / "七.npy", x := noise(2, 3))
    g = nnrun.Builder()
    g.output(f"{NAME} 2", g.relu(g.input(NAME, x.shape), name=f"{NAME} 1"))
    g.build().save(path)
    feed = f"{NAME}={folder / '七.npy'}"
    run("convert", path, copy, "--check")
    assert records(copy, feed)[0]["outputs"].keys() == {f"{NAME} 2"}
    assert NAME in run("dump", path, "--shape", f"{NAME}=4,3").stdout
    run("dump", path, "-o", folder / "图.DOT")
    run("profile", path, feed, "-o", folder / "报告.HTML")
    run("bench", path, feed, "--iterations", 1)
    run("compare", path, copy, feed)
    assert "<b>&" not in (folder / "报告.HTML").read_text("utf-8")


@pytest.mark.parametrize("suffix", ["xml", "json"])
@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_model_text_with_a_byte_order_mark_and_windows_line_ends(suffix, codec, folder):
    nnrun.convert(DIGITS, path := folder / f"m.{suffix}")
    expected = records(path, SEVEN)
    text = path.read_text("utf-8").replace("UTF-8", "UTF-16" if codec == "utf-16" else "UTF-8")
    path.write_text(text, codec, newline="\r\n")
    assert path.read_bytes().startswith((codecs.BOM_UTF8, codecs.BOM_UTF16))
    assert records(path, SEVEN) == expected


def test_upper_case_suffixes():
    for source in DIGITS, DIGITS.with_suffix(".bin"), SEVEN:
        shutil.copy(source, source.name.upper())
    assert records("DIGITS.XML", "SEVEN.PNG")[0]["outputs"] == records(DIGITS, SEVEN)[0]["outputs"]


@pytest.fixture
def decimal_comma():
    before = locale.setlocale(locale.LC_ALL)
    try:
        yield locale.setlocale(locale.LC_ALL, "de_DE.UTF-8")
    except locale.Error:
        pytest.skip("the locale de_DE.UTF-8 is not installed")
    finally:
        locale.setlocale(locale.LC_ALL, before)


@pytest.mark.parametrize("suffix", ["xml", "json", "onnx"])
def test_a_decimal_comma_locale(suffix, decimal_comma):
    assert locale.str(0.5) == "0,5"
    np.save("x.npy", x := np.float32([-3, 1.25]))
    model_of(lambda g, x: g.Elu(g.LeakyRelu(x, alpha=0.5), alpha=0.25), x=x).save(f"m.{suffix}")
    assert records(f"m.{suffix}", "x.npy")[0]["outputs"]["y"] == pytest.approx([0.25 * np.expm1(-1.5), 1.25])
    assert ",1.25" in run("infer", f"m.{suffix}", "x.npy", "--csv").stdout
