import json
import os
import subprocess
import sys

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")

FAULTY = """
import os, signal
from tests.fuzzing import __main__ as fuzzer
faults = [lambda: "ran", lambda: {}[0], lambda: os.kill(os.getpid(), signal.SIGSEGV), lambda: sum(range(10**12))]
faults += [lambda: bytearray(4 << 30), lambda: "refused"]
fuzzer.CPU_SECONDS = 0.2
fuzzer.mutant = lambda reader, corpus, rng: corpus[rng.random()]
fuzzer.attempt = lambda fault, rng: fault()
corpus = {fuzzer.random.Random(f"ir {number}").random(): fault for number, fault in enumerate(faults)}
print(fuzzer.fuzz("ir", corpus, range(len(faults)), float("inf")))
"""


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, text=True)


def test_a_short_run_finds_nothing():
    result = python("-m", "tests.fuzzing", "--cases", "300", "--every", "12")
    assert result.returncode == 0, result.stdout + result.stderr
    for counts in json.loads(result.stdout).values():
        assert sum(counts.values()) == 300 and min(counts["refused"], counts["ran"]) > 30


def test_an_exception_a_crash_a_hang_and_greed_are_all_findings():
    printed = python("-c", FAULTY).stdout
    assert all(cause in printed for cause in ("KeyError", "Segmentation fault", "out of time", "MemoryError"))
    assert printed.endswith("{'refused': 1, 'loaded': 0, 'ran': 1, 'findings': 4}\n")
