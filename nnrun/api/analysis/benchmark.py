"""How long a model takes to start and to run."""

import math
import re
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from nnrun.api.model.model import Model
from nnrun.api.pipeline.inputs import Inputs, as_feed
from nnrun.api.session.arguments import ModelLike, as_model, settings_for
from nnrun.api.session.feed import checked_feed
from nnrun.api.session.session import Session
from nnrun.graph import Recipe, TensorType
from nnrun.graph.errors import InputError

#: In seconds, where neither a duration nor a number of iterations is given.
DURATION = 3.0


@dataclass(frozen=True)
class Benchmark:
    settings: dict[str, Any]
    load_ms: float
    #: Rewriting, planning, packing the weights, and compiling the kernels or reading them from the cache.
    compile_ms: float
    first_run_ms: float
    iterations: int
    median_ms: float
    p90_ms: float
    p99_ms: float
    runs_per_second: float
    #: The most that this process has held since it began. None on Windows.
    peak_memory_bytes: int | None


def bench(
    model: ModelLike | Callable[[], Model],
    inputs: Inputs = None,
    *,
    iterations: int | None = None,
    duration: float | None = None,
    warmup: int = 3,
    recipe: Recipe | None = None,
    **settings: Any,
) -> Benchmark:
    """Time loading, compiling, the first run and then steady runs, in a Session with these `settings`.

    `model` may also be a function that loads a Model. `inputs` are arrays by name, or files,
    which are read with `recipe` outside the timing; without any, seeded ones are made. The steady runs end after
    `iterations` of them or after `duration` seconds, whichever comes first.
    """
    if (iterations is not None and iterations < 1) or (duration is not None and not duration > 0):
        raise InputError("The iterations and the duration of a benchmark must be above zero.")
    start = time.perf_counter()
    model = model() if callable(model) else model
    loaded, settings = as_model(model), settings_for(model, settings)
    load_ms = _ms_since(start)
    feed = dict(zip(loaded.inputs, checked_feed(loaded.inputs, as_feed(loaded, inputs, recipe))))

    start = time.perf_counter()
    with Session(loaded, **settings) as session:
        session.compile({name: TensorType(x.dtype, x.shape) for name, x in feed.items() if isinstance(x, np.ndarray)})
        compile_ms = _ms_since(start)

        def run() -> float:
            start = time.perf_counter()
            session.run(feed)
            return _ms_since(start)

        first_run_ms, *_ = [run() for _ in range(1 + max(warmup, 0))]
        deadline = time.perf_counter() + (duration or (math.inf if iterations else DURATION))
        times = [run()]
        while len(times) < (iterations or math.inf) and time.perf_counter() < deadline:
            times.append(run())

    median_ms, p90_ms, p99_ms = np.percentile(times, (50, 90, 99)).tolist()
    return Benchmark(
        session.settings,
        load_ms,
        compile_ms,
        first_run_ms,
        len(times),
        median_ms,
        p90_ms,
        p99_ms,
        runs_per_second=1000 * len(times) / sum(times),
        peak_memory_bytes=_peak_memory(),
    )


def _ms_since(start: float) -> float:
    return 1000 * (time.perf_counter() - start)


def _peak_memory() -> int | None:
    if sys.platform == "linux":
        # Not getrusage, whose figure here starts at that of the parent process.
        return 1024 * int(re.findall(rb"VmHWM:\s*(\d+)", Path("/proc/self/status").read_bytes())[0])
    if sys.platform == "darwin":
        import resource

        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return None
