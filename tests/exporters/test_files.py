import errno
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import nnrun
from nnrun.exporters import files
from nnrun.exporters.files import write_file, write_files
from nnrun.graph.errors import ModelError, WriteError
from tests.support import ROOT

OLD, NEW = {"m.bin": b"old data", "m.xml": b"old model"}, {"m.bin": b"new data", "m.xml": b"new model"}
posix_only = pytest.mark.skipif(os.name != "posix", reason="needs links and modes")


def write(folder, contents):
    write_files(folder, {name: [data] for name, data in contents.items()})


def listing(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


def full_disk():
    yield b"half"
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("names", [["m.xml"], ["m.bin", "m.xml"]])
def test_a_full_disk_leaves_the_old_files_and_no_litter(tmp_path, names):
    write(tmp_path, OLD)
    with pytest.raises(WriteError, match=r"m\.xml: No space left"):
        write_files(tmp_path, {name: full_disk() if name == "m.xml" else [b"new"] for name in names})
    assert listing(tmp_path) == OLD


@pytest.mark.parametrize("failing", range(4))
def test_an_interrupted_swap_is_undone(tmp_path, monkeypatch, failing):
    write(tmp_path, OLD)
    rename, calls = Path.rename, iter(range(-1, 100))  # the first claims the swap folder

    def interrupted(source, destination):
        result = rename(source, destination)
        if next(calls) == failing:
            raise KeyboardInterrupt
        return result

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path, NEW)
    assert listing(tmp_path) == OLD


KILLED = """
import os, pathlib, sys
from nnrun.exporters.files import write_files
rename, calls = pathlib.Path.rename, iter(range(100))
pathlib.Path.rename = lambda *paths: os._exit(9) if next(calls) == int(sys.argv[2]) else rename(*paths)
write_files(pathlib.Path(sys.argv[1]), {"m.bin": [b"new data"], "m.xml": [b"new model"]})
"""


@pytest.mark.parametrize("moment", range(6))
def test_a_kill_never_leaves_a_mixed_pair(tmp_path, monkeypatch, moment):
    write(tmp_path, OLD)
    assert subprocess.run([sys.executable, "-c", KILLED, tmp_path, str(moment)], cwd=ROOT).returncode == 9
    if not (tmp_path / "m.xml").exists():
        with pytest.raises(ModelError, match=r"interrupted\. To finish it, move the files in"):
            nnrun.load(tmp_path / "m.xml")
        for path in (tmp_path / ".m.xml.swap" / "new").iterdir():
            path.replace(tmp_path / path.name)
    assert {name: (tmp_path / name).read_bytes() for name in OLD} == (OLD if moment < 2 else NEW)

    monkeypatch.setattr(files, "SWAP_SECONDS", 0.01)
    write(tmp_path, OLD)
    assert listing(tmp_path).items() >= OLD.items() and ".m.xml.swap" not in listing(tmp_path)


def test_writers_take_turns(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: write(tmp_path, dict.fromkeys(OLD, bytes([number]))), range(32)))
    found = listing(tmp_path)
    assert found.keys() == OLD.keys() and found["m.bin"] == found["m.xml"]


@posix_only
def test_data_is_not_written_through_a_link_out_of_the_folder(tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "diary").write_bytes(b"mine")
    (tmp_path / "models" / "m.bin").symlink_to("../diary")
    with pytest.raises(WriteError, match="leads out of the model's folder"):
        write(tmp_path / "models", NEW)
    assert (tmp_path / "diary").read_bytes() == b"mine"


@posix_only
def test_a_name_for_an_open_file_is_written_to_and_not_replaced(tmp_path):
    """As /dev/stdout is, when the shell sends it to a file."""
    (tmp_path / "log").write_bytes(b"old ")
    with (tmp_path / "log").open("ab") as log:
        (tmp_path / "stdout").symlink_to(f"/dev/fd/{log.fileno()}")
        write_file(tmp_path / "stdout", [b"new"])
    assert (tmp_path / "stdout").is_symlink() and (tmp_path / "log").read_bytes() == b"old new"


@posix_only
def test_a_private_file_stays_private(tmp_path):
    (tmp_path / "m").touch(0o600)
    write_file(tmp_path / "m", [b"new"])
    assert (tmp_path / "m").stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_or_a_folder_in_the_way_is_named(tmp_path):
    with pytest.raises(WriteError, match="No such file"):
        write_file(tmp_path / "absent" / "m", [b""])
    (tmp_path / "m.bin").mkdir()
    with pytest.raises(WriteError, match=r"m\.bin: it is a folder"):
        write(tmp_path, NEW)
