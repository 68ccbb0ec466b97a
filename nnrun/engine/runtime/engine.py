"""A Session's share of the machine: its settings, its kernels and its threads."""

import logging
import os
import threading
import weakref
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from nnrun.engine.backends.cpu import target
from nnrun.engine.backends.cpu.jit.instructions import has_isa
from nnrun.engine.backends.cpu.jit.library import UNLOADABLE, Library, library_for
from nnrun.engine.backends.cpu.threads import ThreadPool, available_cores
from nnrun.engine.planning.builder import Resources
from nnrun.engine.runtime.custom import custom_routines
from nnrun.engine.runtime.program import Program
from nnrun.graph import Graph
from nnrun.graph.errors import InputError, UnsupportedError
from nnrun.transforms.structure import prune

MAX_THREADS = 1024


def refusal_of(device: str, precision: str) -> str:
    """Why nnrun cannot run there, and the fix. Empty if it can."""
    if device != "cpu":
        return f"nnrun has no back end for the device {device!r}, and runs on the CPU only. Use --device cpu."
    if precision not in ("f32", "bf16"):
        return f"nnrun has no CPU kernels that compute in {precision!r}. Use --precision f32."
    if precision == "bf16" and not has_isa(target.host(), "bfloat16"):
        return "This CPU has no instructions for bf16, which takes AVX512-BF16 or Arm's BF16. Use --precision f32."
    return ""


@dataclass(frozen=True)
class Settings:
    #: None or 0 for one per core that the process may use.
    threads: int | None = None
    device: str = "cpu"
    precision: str = "f32"
    fusion: bool = True
    reference: bool = False
    #: The core of each thread in turn.
    affinity: tuple[int, ...] = ()
    spin: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.threads or 0, int) or not 0 <= (self.threads or 0) <= MAX_THREADS:
            raise InputError(
                f"The number of threads must be from 0, for all cores, to {MAX_THREADS}: {self.threads!r}."
            )
        if refusal := refusal_of(self.device, self.precision):
            raise UnsupportedError(refusal)
        if self.affinity and not hasattr(os, "sched_getaffinity"):
            raise UnsupportedError("This system does not let threads choose their cores. Leave out --affinity.")
        if self.affinity and not os.sched_getaffinity(0) >= set(self.affinity):
            raise InputError(f"The affinity may name only this process's cores: {sorted(os.sched_getaffinity(0))}.")


@dataclass
class Prepared:
    """What Sessions of one Model share: the rewritten graph, and its weights as routines have packed them."""

    graph: Graph
    packed: dict = field(default_factory=dict)


_prepared: weakref.WeakKeyDictionary[Graph, dict[Hashable, Prepared]] = weakref.WeakKeyDictionary()
_engines: weakref.WeakSet["Engine"] = weakref.WeakSet()


def prepared_for(graph: Graph, fusion: bool, kept: Collection[str] = ()) -> Prepared:
    from nnrun.engine.passes.rewrites import rewritten  # which a model from the cache never needs

    variants, key = _prepared.setdefault(graph, {}), (fusion, frozenset(kept))
    if key not in variants:
        variants[key] = Prepared(rewritten(graph, *key))
    return variants[key]


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.threads = settings.threads or len(settings.affinity) or available_cores()
        self.custom = custom_routines()
        #: Held by whoever uses the engine or its programs.
        self.turn = threading.Lock()
        self._pool: ThreadPool | None = None
        _engines.add(self)

    @cached_property
    def library(self) -> Library | None:
        """None if NumPy is to run the model. Planning does not ask, since LLVM takes time and memory to load."""
        return None if self.settings.reference else _library()

    def interpreted(self, graph: Graph) -> Program:
        return Program(prune(graph), Resources(None, 1, fusion=False), self)

    def compiled(self, prepared: Prepared, choices: Mapping[str, str]) -> Program:
        tile, fusion = target.host_tile(), self.settings.fusion
        resources = Resources(
            tile, self.threads, fusion, prepared.packed, choices, self.custom, self.settings.precision
        )
        return Program(prepared.graph, resources, self)

    def pool(self) -> ThreadPool:
        assert self.library
        self._pool = self._pool or ThreadPool(self.library, self.threads, self.settings.spin, self.settings.affinity)
        return self._pool

    def close(self) -> None:
        if self._pool:
            self._pool.close()
        self._pool = None


def _library() -> Library | None:
    try:
        return library_for(target.host())
    except UNLOADABLE as error:
        logging.getLogger(__name__).warning(
            "Compiled kernels cannot be loaded here, so NumPy runs the model: %s", error
        )
        return None


def _after_fork() -> None:
    """The thread that held a lock does not exist in the child."""
    for engine in _engines:
        engine.turn = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
