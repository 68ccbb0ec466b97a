"""Compiling several kernels at once. Numba holds the interpreter, so each further core takes a process of its own."""

import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue
from typing import IO, Any

from nnrun.engine.backends.cpu.target import Target, symbol_of

#: Starting a worker takes about as long as compiling this many kernels.
KERNELS_PER_WORKER = 3
MAX_WORKERS = 7


def compiled_entries(names: Sequence[str], target: Target, cores: int) -> Iterator[tuple[str, bytes]]:
    """Each kernel's parameters and object code, as they get done. This process does whatever no worker has done."""
    waiting, missing = deque(sorted(names, key=_effort, reverse=True)), set(names)
    done: SimpleQueue[tuple[str, bytes | None]] = SimpleQueue()
    with ExitStack() as stack:
        for _ in range(min(cores - 1, len(names) // KERNELS_PER_WORKER, MAX_WORKERS) if _can_start_python() else 0):
            with suppress(OSError, RuntimeError):
                worker = _start_worker()
                stack.callback(worker.wait)
                stack.callback(worker.kill)
                threading.Thread(target=_feed, args=(worker, target, waiting, done), daemon=True).start()
        while missing:
            name, entry = done.get() if not done.empty() or not (name := _next(waiting)) else (name, None)
            missing.remove(name)
            yield name, entry or _entry(name, target)


def _entry(name: str, target: Target) -> bytes:
    was_collecting = gc.isenabled()
    gc.disable()  # Numba makes so many objects that looking for cycles among them takes a third of the time
    try:
        from nnrun.engine.backends.cpu.jit.compiler import compile_kernel

        parameters, code = compile_kernel(name, symbol_of(name), target)
    finally:
        if was_collecting:
            gc.enable()
    return json.dumps(parameters).encode() + b"\n" + code


def _effort(name: str) -> int:
    """Roughly, so that the longest start first."""
    family = name.partition(".")[0]
    return (
        0 if family in ("functions", "typed") else (Path(__file__).parents[1] / f"kernels/{family}.py").stat().st_size
    )


def _next(waiting: deque[str]) -> str | None:
    with suppress(IndexError):
        return waiting.popleft()
    return None


def _can_start_python() -> bool:
    """In a frozen or embedding program, `sys.executable` is that program."""
    return not getattr(sys, "frozen", False) and Path(sys.executable or "").name.lower().startswith("python")


def _start_worker() -> subprocess.Popen[bytes]:
    """With this process's modules, and none from the current folder unless those are."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "OPENBLAS_NUM_THREADS": "1"}
    pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"], env=environment, **pipes
    )


def _feed(
    worker: subprocess.Popen[bytes], target: Target, waiting: deque[str], done: SimpleQueue[tuple[str, bytes | None]]
) -> None:
    """A worker that fails hands its kernel back, without an entry."""
    assert worker.stdin and worker.stdout
    name = None
    try:
        with worker.stdin, worker.stdout:
            pickle.load(worker.stdout)
            while name := _next(waiting):
                _send((name, target), worker.stdin)
                done.put((name, pickle.load(worker.stdout)))
    except Exception:
        if name:
            done.put((name, None))


def _send(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def serve() -> None:
    """Be a worker: say when it is ready, and then answer each kernel's name with its entry."""
    gc.disable()
    pipe, sys.stdout = sys.stdout.buffer, sys.stderr
    from nnrun.engine.backends.cpu.jit.frontend import CONTEXT

    CONTEXT.refresh()
    _send("ready", pipe)
    while True:
        _send(_entry(*pickle.load(sys.stdin.buffer)), pipe)
