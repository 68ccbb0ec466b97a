"""Does `nnrun infer` keep its memory flat over many pictures, and keep up with decoding plus inference?

    python benchmarks/many_pictures.py [MODEL] [--count 10000] [--threads 2]

It runs the command with --json on a folder of COUNT/10 JPEG files and on one of COUNT. The rate to match is that of a
bare loop which decodes a picture and runs it, timed before and after. Needs Linux or macOS.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

DISTINCT, SIZE, LOOP_SECONDS = 50, (640, 480), 5
SAMPLE = Path(__file__).parents[1] / "samples" / "digits.xml"


def make_folder(folder: Path, count: int) -> None:
    """Smooth blotches with some grain, which compress about as photographs do. The rest are links to the first."""
    import numpy as np
    from PIL import Image

    folder.mkdir()
    random = np.random.default_rng(0)
    for index in range(count):
        path = folder / f"{index:06}.jpg"
        if index >= DISTINCT:
            path.hardlink_to(folder / f"{index % DISTINCT:06}.jpg")
            continue
        blotches = Image.fromarray(random.integers(240, size=(12, 16, 3), dtype=np.uint8)).resize(SIZE)
        Image.fromarray(blotches + random.integers(16, size=(*SIZE[::-1], 1), dtype=np.uint8)).save(path, quality=90)


def bare_loop(model: str, folder: Path, threads: int) -> float:
    """Pictures a second."""
    import nnrun
    from nnrun.api.pipeline.inputs import Reader

    with nnrun.Session(nnrun.load(model), threads=threads) as session:
        reader, files = Reader(session.model, None, {}), sorted(folder.iterdir())
        session.run(reader.read("", files[0]).feed)
        start, done = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < LOOP_SECONDS:
            session.run(reader.read("", files[done % len(files)]).feed)
            done += 1
    return done / elapsed


def command(model: str, folder: Path, count: int, threads: int) -> tuple[float, float]:
    """Pictures a second from the first result to the last, and peak memory in MB."""
    arguments = [sys.executable, "-m", "nnrun", "infer", model, str(folder), "--json", "--threads", str(threads)]
    process = subprocess.Popen(arguments, stdout=subprocess.PIPE)
    times = [time.perf_counter() for _ in process.stdout]
    _, status, usage = os.wait4(process.pid, 0)
    if status or len(times) != count:
        sys.exit(f"nnrun infer gave {len(times)} of {count} results.")
    return (count - 1) / (times[-1] - times[0]), usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", nargs="?", default=str(SAMPLE))
    parser.add_argument("--count", type=int, default=10_000)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()

    # A child's peak memory starts from its parent's, so this process stays small and a helper does the heavy work.
    with tempfile.TemporaryDirectory() as scratch, ProcessPoolExecutor(1) as helper:
        folders = {count: Path(scratch, str(count)) for count in (options.count // 10, options.count)}
        list(helper.map(make_folder, folders.values(), folders))
        loop = (bare_loop, options.model, folders[options.count], options.threads)
        before = helper.submit(*loop).result()
        runs = {count: command(options.model, folder, count, options.threads) for count, folder in folders.items()}
        after = helper.submit(*loop).result()

    print(f"bare loop: {before:.1f} pictures/s before, {after:.1f} after")
    for count, (rate, memory) in runs.items():
        print(f"{count:>9}: {rate:.1f} pictures/s, {2 * rate / (before + after):.0%} of the loop's, {memory:.1f} MB")


if __name__ == "__main__":
    main()
