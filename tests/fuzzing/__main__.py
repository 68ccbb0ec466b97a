"""Fuzz the readers: `python -m tests.fuzzing --cases 100000`. It needs fork, and exits with 1 after any finding.

A case depends only on the seeds, its reader and its number, so `--first N --cases 1` repeats it.
"""

import argparse
import faulthandler
import gc
import json
import multiprocessing
import pickle
import random
import resource
import signal
import tempfile
import time
import traceback
import warnings
from pathlib import Path

import nnrun
from tests.fuzzing.mutations import MUTATORS, mutant
from tests.fuzzing.seeds import seeds
from tests.fuzzing.trial import LIMITS, attempt
from tests.guards import guard_buffers

#: For each case. It allows for compiling kernels. CPU time, since a busy machine is no finding.
CPU_SECONDS = 10
MEMORY_BYTES = 3 << 30
OUTCOMES = ["refused", "loaded", "ran", "findings"]
FORK = multiprocessing.get_context("fork")


def fuzz(reader, corpus, numbers, deadline):
    """Count the outcomes. A worker that dies is a finding, and another takes over at the next case."""
    counts = FORK.RawArray("q", len(OUTCOMES))
    while sum(counts) < len(numbers) and time.monotonic() < deadline:
        with tempfile.TemporaryFile("w+") as log:
            worker = FORK.Process(target=work, args=(reader, corpus, numbers[sum(counts) :], deadline, counts, log))
            worker.start()
            worker.join()
            if worker.exitcode:
                log.seek(0)
                cause = "out of time" if worker.exitcode == -signal.SIGPROF else f"status {worker.exitcode}"
                report(reader, numbers[sum(counts)], f"{log.read()}The worker ended: {cause}\n")
                counts[-1] += 1
    return dict(zip(OUTCOMES, counts))


def work(reader, corpus, numbers, deadline, counts, log):
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable(log)
    faulthandler.register(signal.SIGPROF, log, chain=True)
    gc.freeze()
    warnings.simplefilter("ignore")
    nnrun.set_limits(**LIMITS)
    guard_buffers(setattr, ["start", "end", "end"])
    for number in numbers:
        if time.monotonic() >= deadline:
            return
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        rng = random.Random(f"{reader} {number}")
        try:
            outcome = attempt(mutant(reader, corpus, rng), rng)
        except Exception:
            outcome = "findings"
            report(reader, number, traceback.format_exc())
        counts[OUTCOMES.index(outcome)] += 1


def report(reader, number, details):
    print(f"FINDING {reader} --first {number}\n{details}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readers", nargs="*", default=list(MUTATORS), help=f"some of {', '.join(MUTATORS)}")
    parser.add_argument("--cases", type=int, default=1000, help="for each reader")
    parser.add_argument("--first", type=int, default=0, help="the number of the first case")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="start no case after this long")
    parser.add_argument("--every", type=int, default=1, help="take only every nth of ONNX's node cases as a seed")
    parser.add_argument("--seeds", type=Path, help="a file to keep the seeds in, so that later runs start at once")
    options = parser.parse_args()

    is_kept = options.seeds and options.seeds.exists()
    corpus = pickle.loads(options.seeds.read_bytes()) if is_kept else seeds(options.every)
    if options.seeds and not is_kept:
        options.seeds.write_bytes(pickle.dumps(corpus))
    numbers, deadline = range(options.first, options.first + options.cases), time.monotonic() + options.seconds
    totals = {reader: fuzz(reader, corpus, numbers, deadline) for reader in options.readers}
    print(json.dumps(totals))
    return any(counts["findings"] for counts in totals.values())


if __name__ == "__main__":
    raise SystemExit(main())
