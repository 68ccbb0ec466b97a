import shutil
import sys
from fnmatch import fnmatch
from types import SimpleNamespace

import pytest

import nnrun
from tests.support import SAMPLES


@pytest.fixture
def fetched(tmp_path, monkeypatch):
    """A stand-in for the Hub's client, with one repository. It lists what it is asked for."""
    files = {f"openvino/{name}": SAMPLES / name for name in ("digits.xml", "digits.bin", "digits.onnx")}
    calls = []

    def snapshot_download(repo, *, revision, allow_patterns):
        if repo != "someone/digits":
            raise OSError("404 Repository Not Found")
        (tmp_path / "openvino").mkdir()
        for name in [*files, "preprocessor_config.json"]:
            if any(fnmatch(name, pattern) for pattern in allow_patterns):
                calls.append((revision, name))
                shutil.copy(files[name], tmp_path / name) if name in files else (tmp_path / name).write_text(
                    '{"size": 9}'
                )
        return str(tmp_path)

    monkeypatch.setitem(sys.modules, "huggingface_hub", SimpleNamespace(snapshot_download=snapshot_download))
    return calls


def test_a_model_comes_with_its_weights_and_configs_and_nothing_else(fetched):
    assert nnrun.load("hf://someone/digits@v2/openvino/digits.xml").recipe.size == (9, 9)
    assert fetched == [
        ("v2", name) for name in ("openvino/digits.xml", "openvino/digits.bin", "preprocessor_config.json")
    ]


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("hf://someone/digits", "hf://OWNER/REPO/FILE"),
        ("hf://someone/letters/model.onnx", "Cannot download .*404"),
        ("hf://someone/digits/model.onnx", "has no file model.onnx"),
    ],
)
def test_a_wrong_address_is_explained(fetched, address, message):
    with pytest.raises(nnrun.Error, match=message):
        nnrun.load(address)


def test_the_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(nnrun.Error, match=r"nnrun\[hub\]"):
        nnrun.load("hf://someone/digits/model.onnx")
