"""The whole `nnrun infer` command beside a three-line ONNX Runtime script: time and peak memory. Linux only.

    python benchmarks/cold_start.py ZOO/resnet50 ZOO/minilm [--rounds 15]

Each folder has a model.onnx and an inputs.npz. The two commands take turns, and each figure is a median. The files are
in the system's page cache throughout. nnrun's own cache is a temporary one, and "empty" means kernels and models alike.
"""

import argparse
import compileall
import importlib.util
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

NNRUN = [sys.executable, "-c", "from nnrun.cli.main import main; main()"]  # what the installed command does
ONNX_RUNTIME = """
import sys, numpy, onnxruntime
session = onnxruntime.InferenceSession(sys.argv[1])
print(session.run(None, dict(numpy.load(sys.argv[2])))[0].shape)
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def measured(command: list[str], cache: str) -> Cost:
    """A child's peak starts at its parent's size, which is why this script imports nothing large."""
    start = time.perf_counter()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"NNRUN_CACHE": cache})
    _, status, usage = os.wait4(child.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        sys.exit(f"This failed: {command}")
    return Cost(seconds, usage.ru_maxrss * 1024 / 1e6)


def medians(commands: list[list[str]], cache: str, rounds: int) -> list[Cost]:
    runs = [[measured(command, cache) for command in commands] for _ in range(1 + rounds)][1:]
    return [Cost(*map(statistics.median, zip(*costs))) for costs in zip(*runs)]


def with_empty_caches(commands: list[list[str]], rounds: int) -> list[float]:
    times: list[list[float]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, seconds in zip(commands, times):
            os.sync()  # so that neither pays for what the other wrote
            with tempfile.TemporaryDirectory() as cache:
                seconds.append(measured(command, cache).seconds)
    return list(map(statistics.median, times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--empty-rounds", type=int, default=7)
    options = parser.parse_args()
    # Installing a package compiles it to bytecode, and a checkout may have none.
    compileall.compile_dir(Path(importlib.util.find_spec("nnrun").origin).parent, quiet=1)
    print("| Model | nnrun, s | ONNX Runtime, s | Ratio | nnrun, MB | ONNX Runtime, MB | Empty cache, s | Ratio |")
    print("| --- " * 8 + "|")
    for folder in options.folders:
        files = [str(folder / "model.onnx"), str(folder / "inputs.npz")]
        commands = [[*NNRUN, "infer", *files], [sys.executable, "-c", ONNX_RUNTIME, *files]]
        with tempfile.TemporaryDirectory() as cache:
            measured(commands[0], cache)
            os.sync()  # or the new entry would be written to disk during the timed runs
            ours, theirs = medians(commands, cache, options.rounds)
        empty, beside = with_empty_caches(commands, options.empty_rounds)
        print(
            f"| {folder.name} | {ours.seconds:.3f} | {theirs.seconds:.3f} | {ours.seconds / theirs.seconds:.2f} "
            f"| {ours.megabytes:.0f} | {theirs.megabytes:.0f} | {empty:.1f} | {empty / beside:.1f} |"
        )
    [helping] = medians([[*NNRUN, "--help"]], "", options.rounds)
    print(f"\n`nnrun --help` takes {helping.seconds:.3f} s.")


if __name__ == "__main__":
    main()
