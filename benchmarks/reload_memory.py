"""Resident memory over rounds of load, run and close, which should stay flat. Linux only.

    python benchmarks/reload_memory.py ZOO/resnet50 [--rounds 50]

The folder has a model.onnx and an inputs.npz. Nothing asks for a collection of cycles.
"""

import argparse
import mmap
from pathlib import Path

import numpy as np

import nnrun


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rounds", type=int, default=50)
    options = parser.parse_args()
    inputs = dict(np.load(options.folder / "inputs.npz"))
    print("| Model cache | Most in the first 5 rounds | Most in the last 5 | Most in any | After the last close |")
    print("| --- " * 5 + "|")
    for cache in True, False:
        running = []
        for _ in range(options.rounds):
            with nnrun.Session(nnrun.load(options.folder / "model.onnx", cache=cache), threads=2) as session:
                session.run(inputs)
                running.append(resident_megabytes())
        figures = max(running[:5]), max(running[-5:]), max(running), resident_megabytes()
        print(f"| {'On' if cache else 'Off'} |", " | ".join(f"{each:.0f} MB" for each in figures), "|")


if __name__ == "__main__":
    main()
