"""Compiling several kernels at once. Numba holds the interpreter, so each further core takes a process of its own."""

import gc
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, PriorityQueue, SimpleQueue
from typing import IO, Any

from nnrun.engine.backends.cpu.target import Target, symbol_of

#: Starting a worker takes about as long as compiling this many kernels.
KERNELS_PER_WORKER = 3
MAX_WORKERS = 7


class Workers:
    """They start on kernels as soon as those are submitted, while this process does something else."""

    def __init__(self, target: Target, cores: int) -> None:
        self._target, self._most = target, min(cores - 1, MAX_WORKERS) if _can_start_python() else 0
        self._processes: list[subprocess.Popen[bytes]] = []
        self._submitted: set[str] = set()
        #: Negative efforts and names. An empty name tells a worker to stop.
        self._waiting: PriorityQueue[tuple[int, str]] = PriorityQueue()
        self._done: SimpleQueue[tuple[str, bytes | None]] = SimpleQueue()

    def submit(self, names: Iterable[str]) -> None:
        for name in set(names) - self._submitted:
            self._submitted.add(name)
            self._waiting.put((-_effort(name), name))
        with suppress(OSError, RuntimeError):  # the system allows no more processes or threads
            while len(self._processes) < min(self._most, len(self._submitted) // KERNELS_PER_WORKER):
                self._processes.append(_start_worker())
                threading.Thread(target=self._feed, args=self._processes[-1:], daemon=True).start()

    def entries(self, names: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        """Each kernel's parameters and object code, as they get done. This process does what no worker has taken."""
        self.submit(missing := set(names))
        while missing:
            name, entry = self._next()
            if name in missing:
                missing.remove(name)
                yield name, entry or _entry(name, self._target)

    def close(self) -> None:
        for process in self._processes:
            self._waiting.put((0, ""))
            process.kill()
            process.wait()

    def _next(self) -> tuple[str, bytes | None]:
        with suppress(Empty):
            return self._done.get_nowait()
        with suppress(Empty):
            return self._waiting.get_nowait()[1], None
        return self._done.get()

    def _feed(self, worker: subprocess.Popen[bytes]) -> None:
        """A worker that fails hands its kernel back, without an entry."""
        assert worker.stdin and worker.stdout
        name = ""
        try:
            with worker.stdin, worker.stdout:
                pickle.load(worker.stdout)
                while name := self._waiting.get()[1]:
                    _send((name, self._target), worker.stdin)
                    self._done.put((name, pickle.load(worker.stdout)))
        except Exception:  # unpickling what is no pickle raises many kinds
            self._done.put((name, None))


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
