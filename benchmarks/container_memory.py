"""Peak memory of opening a large .nnr, plain and encrypted. Linux only.

    python benchmarks/container_memory.py [--megabytes 1000]

Each figure is the peak resident size of a fresh process, Python and its imports included.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import nnrun
from nnrun.container.cipher import ARGON2_COSTS
from nnrun.graph import MAIN, Network, TensorType
from nnrun.ops import Emitter

WIDTH = 2048
PASSWORD = "benchmark"
# VmHWM starts afresh with the program, whereas ru_maxrss would start at this script's own peak.
MEASURED = """
import atexit, pathlib, re, sys
status = pathlib.Path("/proc/self/status")
atexit.register(lambda: print(re.search(r"VmHWM:\\s*(\\d+)", status.read_text())[1], file=sys.stderr))
from nnrun.cli.main import main
main()
"""


def dense_model(megabytes: int) -> nnrun.Model:
    g, random = Emitter(), np.random.default_rng(0)
    x = g.input("x", TensorType(np.dtype(np.float32), (1, WIDTH)))
    for _ in range(-(-megabytes * 10**6 // (4 * WIDTH**2))):
        x = g.Relu(g.MatMul(x, random.random((WIDTH, WIDTH), np.float32)))
    return nnrun.Model(Network({MAIN: g.finish({"y": x})}))


def peak_megabytes(*arguments: str | Path) -> float:
    environment = os.environ | {"NNRUN_PASSWORD": PASSWORD}
    done = subprocess.run(
        [sys.executable, "-c", MEASURED, *arguments], env=environment, capture_output=True, check=True
    )
    return int(done.stderr.split()[-1]) * 1024 / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    model = dense_model(parser.parse_args().megabytes)
    with tempfile.TemporaryDirectory() as folder:
        plain, encrypted = Path(folder, "plain.nnr"), Path(folder, "encrypted.nnr")
        model.save(plain)
        model.save(encrypted, password=PASSWORD)
        size, derivation = plain.stat().st_size / 1e6, ARGON2_COSTS["memory_kib"] * 1024 / 1e6
        print(f"A .nnr of {size:,.0f} MB\n\n| Command | File | Peak, MB | Goal, MB |\n| --- | --- | --- | --- |")
        for path, flags, goal in [(plain, [], 100), (plain, ["--json"], 100), (encrypted, [], 1.2 * size + derivation)]:
            peak = peak_megabytes("dump", path, *flags)
            print(f"| `{' '.join(['nnrun dump', *flags])}` | {path.stem} | {peak:,.0f} | under {goal:,.0f} |")


if __name__ == "__main__":
    main()
