"""The threads that run native tables. The caller is one of them."""

import contextlib
import ctypes
import os
import sys
import threading
import weakref
from collections.abc import Callable
from pathlib import Path

import numpy as np

from nnrun.engine.backends.cpu.jit.library import Library
from nnrun.engine.plan.memory import aligned_zeros
from nnrun.graph import Array
from nnrun.graph.errors import RunError

ENTRY = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)
RUNNER = ("runner.lead", "runner.follow")
#: Bytes of each thread's memory that kernels may use as they like. A chain's temporaries lie after them.
SCRATCH = 512 << 10
#: Pauses before an idle helper goes to sleep: a millisecond or two.
SPINS = 50_000
#: The runner shares three lines of this many bytes between threads, and then one for each.
LINE = 128


def available_cores() -> int:
    """Those that this process's affinity and its container's quota allow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for files in ["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]:  # cgroups 2 and 1
        try:
            quota, period = map(int, " ".join(Path("/sys/fs/cgroup", name).read_text() for name in files).split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            return min(cores, max(round(quota / period), 1))
    return cores


def _yield_function() -> int | None:
    if sys.platform == "win32":
        return ctypes.cast(ctypes.windll.kernel32.SwitchToThread, ctypes.c_void_p).value
    return ctypes.cast(ctypes.CDLL(None).sched_yield, ctypes.c_void_p).value


class ThreadPool:
    """Helpers start when first needed, and again in a forked child. Idle ones sleep."""

    def __init__(self, library: Library, threads: int, spin: bool, affinity: tuple[int, ...]) -> None:
        self.threads, self.affinity = threads, affinity
        kernels = library.load(RUNNER)
        self._lead, self._follow = (ENTRY(kernels[name].address) for name in RUNNER)
        self._spins = SPINS if spin and threads <= (len(set(affinity)) or available_cores()) else 0
        spreads = sys.platform == "linux" and self._spins and not affinity
        self._current_core = ctypes.PyDLL(None).sched_getcpu if spreads else None
        self._helpers: list[_Helper] = []
        self._local_bytes = 0
        #: The one in which the memory and the helpers are ready, or 0.
        self._process = 0
        self._stop: Callable[[], object] = lambda: None

    def reserve(self, local_bytes: int) -> None:
        """Be ready to run tables whose chains have temporaries of this size."""
        if self._process == os.getpid() and local_bytes <= self._local_bytes:
            return
        self.close()
        self._local_bytes = max(local_bytes, self._local_bytes, 1 << 20)
        memory = [aligned_zeros(SCRATCH + self._local_bytes) for _ in range(self.threads)]
        shared = aligned_zeros(LINE * (3 + self.threads))
        arguments = np.array([shared.ctypes.data, self.threads, self._spins, _yield_function()])
        self._memory, self._own = (shared, arguments, memory), (arguments.ctypes.data, memory[0].ctypes.data)
        self._core, self._helpers = -1, []
        self._stop = weakref.finalize(self, _dismiss, self._helpers, os.getpid())
        for index in range(1, self.threads):
            core = self.affinity[index % len(self.affinity)] if self.affinity else None
            self._helpers.append(_Helper(self._follow, index, arguments, memory[index], shared, core))
            try:
                self._helpers[-1].start()
            except RuntimeError as error:
                raise RunError(f"The system allows only {index} of {self.threads} threads. Lower --threads.") from error
        self._process = os.getpid()  # last, so that the next run starts afresh if this is interrupted

    def run(self, table: int, shared_out: bool) -> None:
        if shared_out:
            self._keep_apart()
            for helper in self._helpers:
                helper.wake()
        if not self.affinity:
            return self._lead(self._own[0], table, self._own[1])
        allowed = os.sched_getaffinity(0)
        os.sched_setaffinity(0, self.affinity[:1])
        try:
            self._lead(self._own[0], table, self._own[1])
        finally:
            os.sched_setaffinity(0, allowed)

    def _keep_apart(self) -> None:
        """Linux often wakes a thread on its waker's core, and then leaves the two to share it."""
        if self._current_core and self._current_core() != self._core:
            self._core = self._current_core()
            with contextlib.suppress(OSError):
                for helper in self._helpers:
                    os.sched_setaffinity(helper.native_id or 0, os.sched_getaffinity(0) - {self._core})

    def close(self) -> None:
        self._process = 0
        self._stop()


class _Helper(threading.Thread):
    def __init__(
        self, follow: Callable[..., None], index: int, arguments: Array, scratch: Array, shared: Array, core: int | None
    ) -> None:
        super().__init__(name=f"nnrun {index}", daemon=True)
        self._follow, self._core, self._memory = follow, core, (arguments, scratch, shared)
        self._operands = arguments.ctypes.data, index, scratch.ctypes.data
        self._asleep = threading.Lock()
        self._asleep.acquire()
        self.dismissed = False

    def run(self) -> None:
        if self._core is not None:
            os.sched_setaffinity(0, [self._core])
        while self._asleep.acquire() and not self.dismissed:
            self._follow(*self._operands)

    def wake(self) -> None:
        """If it is still at work, it will look for more once again before it sleeps."""
        if self._asleep.locked():
            self._asleep.release()


def _dismiss(helpers: list[_Helper], process: int) -> None:
    for helper in helpers if process == os.getpid() else ():
        helper.dismissed = True
        helper.wake()
        if helper.is_alive() and helper is not threading.current_thread():
            helper.join()
