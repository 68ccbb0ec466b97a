import os
import shutil
from pathlib import Path

import pytest

from nnrun.engine.backends.cpu import target
from nnrun.engine.backends.cpu.jit.library import kernel_folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """A cache of the test's own, which keeps models, and starts with the kernels that other tests have compiled."""
    shared, own = (Path(folder, kernel_folder(target.host())) for folder in (os.environ["NNRUN_CACHE"], tmp_path / "c"))
    if shared.is_dir():
        shutil.copytree(shared, own, ignore=shutil.ignore_patterns(".*"))
    monkeypatch.setenv("NNRUN_CACHE", str(tmp_path / "c"))
    monkeypatch.delenv("NNRUN_CACHE_LIMIT")
    return tmp_path / "c"
