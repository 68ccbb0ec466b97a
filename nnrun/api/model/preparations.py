"""The rewritten graphs and packed weights that a Model's Sessions share."""

import weakref
from collections.abc import Collection, Hashable

from nnrun.api.model.cache.compiled import CompiledModel
from nnrun.engine import Prepared, prepare
from nnrun.graph import Graph


class Preparations:
    """They last until the Model goes, or until the last of its Sessions is closed."""

    def __init__(self, compiled: CompiledModel | None) -> None:
        self._compiled, self._sessions = compiled, weakref.WeakSet[object]()
        self._variants: dict[Hashable, Prepared] = {}

    def of(self, graph: Graph, fusion: bool, kept: Collection[str]) -> Prepared:
        """`graph` is the Model's."""
        if (key := (fusion, frozenset(kept))) not in self._variants:
            self._variants[key] = prepare(graph, *key)
        return self._variants[key]

    def open(self, session: object) -> None:
        self._sessions.add(session)

    def close(self, session: object) -> None:
        self._sessions.discard(session)
        if not self._sessions:
            self._variants.clear()
            if self._compiled:
                self._compiled.release()
