"""A model file's place in the cache, so that a later process neither parses it nor packs its weights.

An entry has the model's outline (metadata, inputs and outputs), its rewritten graph, the weights as routines have
packed them, and those that were needed as they are. Plans are quick to make again, so one entry serves every shape.
For whatever it lacks the source is parsed after all, and the entry is then written anew.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from nnrun.api.model.cache import entry
from nnrun.api.model.cache.identity import code_version, entry_name, has_settled
from nnrun.container.tensors import to_bytes
from nnrun.engine import Prepared, prepared_for
from nnrun.graph import MAIN, SMALL, Array, Graph, Network, Weights
from nnrun.graph.errors import Error, ModelError
from nnrun.graph.limits import set_limits
from nnrun.importers.detect import read
from nnrun.importers.native.text import Json, Reader
from nnrun.importers.source import MAX_MAPS, Source, Stamp, read_file, stamp_of
from nnrun.ops import Emitter
from nnrun.transforms.structure import squash

#: Weights of up to this many elements are kept even beside a packed form, since planning may look into them.
ALWAYS_KEPT = 1 << 14


class CompiledModel:
    def __init__(self, source: Source, opened: int) -> None:
        """`opened` is a time, in nanoseconds, from before any of the model's files was looked at."""
        self._source, self._opened = source.anchored(), opened
        self._name, self._version = entry_name(self._source), f"{code_version()} {set_limits()}"
        self._entry = entry.Entry(self._name)
        #: Whether the entry describes the files as they are now.
        self.is_stored = self._entry.head.get("version") == self._version and self._hold_files()
        if not self.is_stored:
            self._entry = entry.Entry()
        self._reader = Reader(self._stored_weights, infer=False)
        #: What the entry lacked: the keys of weights that came from the source, and the arrays written since.
        self._missed: set[str] = set()
        self._added: dict[str, Array] | None = {} if self.is_stored else None
        self._forms_seen = -1

    def outline(self) -> Network:
        """The stored model's metadata, and a graph with nothing but its inputs and outputs."""
        return replace(self._reader.network(self._entry.head["outline"]), **self._entry.head["format"])

    @cached_property
    def network(self) -> Network:
        """The model itself. Whoever has parsed it already may set this."""
        for path, old in self._source.stamps.items():
            # A file that was removed or replaced is still mapped, but one that was overwritten is lost.
            if old and (new := stamp_of(path)) and new.inode == old.inode and new.modified != old.modified:
                raise ModelError(f"{path} has changed since the model was loaded. Load it again.")
        return read(self._source)

    @cached_property
    def prepared(self) -> Prepared:
        if not self.is_stored:
            return self._rewritten
        entry.mark_used(self._name)
        graph = self._reader.network(self._entry.head["graph"]).stages[MAIN]
        return Prepared(graph, _Forms(lambda form: self._entry.array(self._key_of(form))))

    def save(self) -> None:
        """Write the entry if `prepared` has anything that it lacks. It is quick to see that it has not."""
        if self._forms_seen == len(self.prepared.packed) and not self._missed:
            return
        self._forms_seen, missed, self._missed = len(self.prepared.packed), self._missed, set()
        if not all(has_settled(stamp, self._opened) for stamp in self._source.stamps.values() if stamp):
            return
        with suppress(Error):  # such as for absent weights that no run has needed
            if (new := self._new_arrays(missed)) or self._added is None:
                self._added = (self._added or {}) | new
                old = {key: self._entry.array(key, resident=False) for key in list(self._entry.arrays)}
                intact = {key: array for key, array in old.items() if array is not None}
                entry.write(self._name, self._entry.head or self._new_head(), intact | self._added)

    def _new_arrays(self, missed: set[str]) -> dict[str, Array]:
        present = {*self._entry.arrays, *(self._added or ())}
        forms, packed, plain = {}, set[Weights](), set()
        for form, array in list(self.prepared.packed.items()):
            # What is made from nothing but small weights is as quickly made again.
            if not self._keys.keys().isdisjoint(form[1:]) and (key := self._key_of(form)) not in present:
                if _is_unchanged(form[1], array):
                    plain.update(form[1:])
                else:
                    forms[key] = array
                    packed.update(weights for weights in form[1:] if weights.size > ALWAYS_KEPT)
        wanted = {weights for weights, key in self._keys.items() if self._added is None or key in missed}
        plain |= wanted - packed
        return forms | {key: x.stored for x, key in self._keys.items() if x in plain and key not in present}

    def _new_head(self) -> Json:
        network = self.network
        return {
            "version": self._version,
            "path": str(self._source.path),
            "stamps": {str(path): stamp for path, stamp in self._source.stamps.items()},
            "format": {"format": network.format, "version": network.version},
            "outline": _described(replace(network, stages={MAIN: _ends(squash(network))}, spare_weights={}))[0],
            "graph": self._description[0],
        }

    def _hold_files(self) -> bool:
        """Map the files that parsing would, so that they may be moved or replaced. Says if they are the stored ones."""
        stamps = {Path(path): stamp and Stamp(*stamp) for path, stamp in self._entry.head["stamps"].items()}
        data_files = [path for path, stamp in stamps.items() if stamp and path != self._source.path]
        try:
            files = {path: read_file(path) for path in data_files[:MAX_MAPS] if stamp_of(path) == stamps[path]}
        except OSError:
            return False
        if any(stamp_of(path) != stamp for path, stamp in stamps.items()):
            return False
        self._source.stamps.update(stamps)
        self._source.files.update(files)
        return True

    def _stored_weights(self, key: str, size: int) -> Callable[[], memoryview]:
        def read() -> memoryview:
            # A run may need little of them, as of a table of embeddings.
            if (array := self._entry.array(key, resident=False)) is None:
                array = self._from_source[key].stored
                self._missed.add(key)
            return to_bytes(array)

        return read

    @cached_property
    def _from_source(self) -> dict[str, Weights]:
        graph, tensors = self._description
        if graph != self._entry.head["graph"]:
            raise ModelError(f"{self._source.name} does not match its compiled form. Run `nnrun cache clear`.")
        return tensors

    @cached_property
    def _rewritten(self) -> Prepared:
        return prepared_for(squash(self.network), fusion=True)

    @cached_property
    def _description(self) -> tuple[Json, dict[str, Weights]]:
        return _described(Network({MAIN: self._rewritten.graph}))

    @cached_property
    def _keys(self) -> dict[Weights, str]:
        """Of the weights in `prepared`. Small ones have none, since the graph's text holds their values."""
        return self._reader.keys() if self.is_stored else {x: key for key, x in self._description[1].items()}

    def _key_of(self, form: Any) -> str:
        how, *operands = form
        return ascii((how, *(self._keys.get(x) or (str(x.dtype), x.shape, x.stored.tolist()) for x in operands)))


class _Forms(dict[Hashable, Array]):
    """Packed weights, which are looked for in the entry before a routine packs them."""

    def __init__(self, find: Callable[[Hashable], Array | None]) -> None:
        self._find = find

    def __contains__(self, form: object) -> bool:
        if not super().__contains__(form) and (array := self._find(form)) is not None:
            self[form] = array
        return super().__contains__(form)


def _is_unchanged(weights: Weights, form: Array) -> bool:
    """Whether a form seems to be just the weights. A mistake costs only time."""
    is_alike = (form.dtype, form.shape) == (weights.stored_dtype, weights.shape)
    return is_alike and np.array_equal(form.flat[:SMALL], weights.stored.flat[:SMALL])


def _ends(graph: Graph) -> Graph:
    g = Emitter()
    inputs = [g.input(value.name, value.type) for value in graph.inputs]
    outputs = g.placeholder("nnrun.Model", inputs, {}, [value.type for value in graph.outputs.values()])
    return g.finish(dict(zip(graph.outputs, outputs)))


def _described(network: Network) -> tuple[Json, dict[str, Weights]]:
    from nnrun.exporters.native.text import Description

    description = Description(network)
    return description.document, description.tensors
