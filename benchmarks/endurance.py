"""The checks of robustness that are too slow for the tests. Exits with 1 if one fails. Needs Linux.

python benchmarks/endurance.py [race] [runs] [shapes]
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

import nnrun

DIGITS = Path(__file__).parents[1] / "samples" / "digits.xml"
#: How much the resident memory may grow after the first fifth of the runs, in which the caches fill.
SLACK_MIB = 4


def race() -> bool:
    """Eight processes fill an empty cache at once. A ninth must find all that it needs there."""
    g = nnrun.Builder()
    g.output("y", g.relu(g.input("x", [2])))
    with tempfile.TemporaryDirectory() as folder:
        g.build().save(Path(folder, "relu.nnr"))
        np.save(Path(folder, "x.npy"), np.float32([-1, 2]))

        def start(*flags: str) -> subprocess.Popen[str]:
            command = [sys.executable, *flags, "-m", "nnrun", "infer", "relu.nnr", "x.npy", "--json"]
            environment = os.environ | {"NNRUN_CACHE": str(Path(folder, "cache"))}
            pipe = subprocess.PIPE
            return subprocess.Popen(command, cwd=folder, env=environment, stdout=pipe, stderr=pipe, text=True)

        answers = [process.communicate() for process in [start() for _ in range(8)]]
        last, imports = start("-X", "importtime").communicate()
        litter = list(Path(folder, "cache").rglob(".*"))
    right = sum(answer == (last, "") and "[0.0, 2.0]" in last for answer in answers)
    print(f"race: {right} of 8 right, {len(litter)} files left over; the next compiled: {' numba' in imports}")
    return right == 8 and not litter and " numba" not in imports


def runs() -> bool:
    session = nnrun.Session(model := nnrun.load(DIGITS))
    feed = nnrun.read_inputs(model)
    return stays_flat("runs", 10_000, lambda _: session.run(feed))


def shapes() -> bool:
    random, g = np.random.default_rng(0), nnrun.Builder()
    x = g.input("x", [1, 3, "height", "width"])
    for shape in (16, 3, 3, 3), (16, 16, 3, 3), (4, 16, 1, 1):
        x = g.relu(g.operator("Conv", x, random.random(shape, np.float32)))
    g.output("y", g.operator("Softmax", x, axis=1))
    session = nnrun.Session(g.build())
    sizes = random.permutation([(height, width) for height in range(20, 60) for width in range(20, 45)])
    return stays_flat("shapes", 1000, lambda i: session.run({"x": np.ones((1, 3, *sizes[i]), np.float32)}))


def stays_flat(what: str, count: int, run: Callable[[int], object]) -> bool:
    resident = []
    for index in range(count):
        run(index)
        if (index + 1) % (count // 5) == 0:
            resident.append(int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 2**20)
    print(f"{what}: resident MiB after each {count // 5:,}:", *(f"{size:.1f}" for size in resident))
    return resident[-1] - resident[0] < SLACK_MIB


if __name__ == "__main__":
    checks = {check.__name__: check for check in (race, runs, shapes)}
    results = [checks[name]() for name in sys.argv[1:] or checks]
    sys.exit(not all(results))
