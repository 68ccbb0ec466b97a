"""A model file's place in the cache, so that a later process neither parses it nor packs its weights.

An entry has the model's outline (metadata, inputs and outputs), its rewritten graph, the weights as routines have
packed them, and those that were needed as they are. Plans are quick to make again, so one entry serves every shape.
For whatever it lacks the source is parsed after all, and the entry is then written anew.
"""

from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from nnrun.api.model.cache import entry
from nnrun.api.model.cache.identity import code_version, entry_name, has_settled
from nnrun.container.tensors import to_bytes
from nnrun.engine import Prepared, prepare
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


class Parsed:
    """The source, parsed and rewritten once something needs that."""

    def __init__(self, source: Source) -> None:
        self.source = source

    @cached_property
    def network(self) -> Network:
        """Whoever has parsed it already may set this."""
        for path, old in self.source.stamps.items():
            # A file that was removed or replaced is still mapped, but one that was overwritten is lost.
            if old and (new := stamp_of(path)) and new.inode == old.inode and new.modified != old.modified:
                raise ModelError(f"{path} has changed since the model was loaded. Load it again.")
        return read(self.source)

    @cached_property
    def rewritten(self) -> tuple[Graph, Json, dict[str, Weights]]:
        """With its text, and its weights by their keys in that."""
        graph = prepare(squash(self.network), fusion=True).graph
        return graph, *_described(Network({MAIN: graph}))


class CompiledModel:
    def __init__(self, source: Source, opened: int) -> None:
        """`opened` is a time, in nanoseconds, from before any of the model's files was looked at."""
        self._source, self._opened = source.anchored(), opened
        self._name, self._version = entry_name(self._source), f"{code_version()} {set_limits()}"
        self.parsed, self._entry = Parsed(self._source), entry.Entry(self._name)
        #: Whether the entry describes the files as they are now.
        self.is_stored = self._entry.head.get("version") == self._version and self._hold_files()
        if not self.is_stored:
            self._entry = entry.Entry()
        #: What the entry lacked: the keys of weights that came from the source, and the arrays written since.
        self._missed: set[str] = set()
        self._added: dict[str, Array] | None = {} if self.is_stored else None
        self._forms_seen = -1
        #: Of the weights in `prepared`. Small ones have none, since the graph's text holds their values.
        self._keys: dict[Weights, str] = {}

    def outline(self) -> Network:
        """The stored model's metadata, and a graph with nothing but its inputs and outputs."""
        return replace(self._reader().network(self._entry.head["outline"]), **self._entry.head["format"])

    @cached_property
    def prepared(self) -> Prepared:
        if not self.is_stored:
            graph, _, weights = self.parsed.rewritten
            self._keys = {x: key for key, x in weights.items()}
            return Prepared(graph)
        entry.mark_used(self._name)
        graph = (reader := self._reader()).network(self._entry.head["graph"]).stages[MAIN]
        self._keys = reader.keys()
        return Prepared(graph, _StoredForms(self._entry, self._keys))

    def save(self) -> None:
        """Write the entry if `prepared` has anything that it lacks. It is quick to see that it has not."""
        if self._forms_seen == len(self.prepared.packed) and not self._missed:
            return
        self._forms_seen, missed = len(self.prepared.packed), self._missed.copy()
        self._missed.clear()
        if not all(has_settled(stamp, self._opened) for stamp in self._source.stamps.values() if stamp):
            return
        with suppress(Error):  # such as for absent weights that no run has needed
            if (new := self._new_arrays(missed)) or self._added is None:
                self._added = (self._added or {}) | new
                old = {key: self._entry.array(key, resident=False) for key in list(self._entry.arrays)}
                intact = {key: array for key, array in old.items() if array is not None}
                entry.write(self._name, self._entry.head or self._new_head(), intact | self._added)

    def release(self) -> None:
        """Free the memory that running took. What is only mapped from the entry stays at hand."""
        self._entry.page_out()
        if vars(self.parsed).pop("rewritten", None) or self._added:
            vars(self).pop("prepared", None)
            self._keys, self._added, self._forms_seen = {}, {} if self.is_stored else None, -1

    def _reader(self) -> Reader:
        return Reader(partial(_stored_weights, self._entry, self.parsed, self._missed), infer=False)

    def _new_arrays(self, missed: set[str]) -> dict[str, Array]:
        present = {*self._entry.arrays, *(self._added or ())}
        forms, packed, plain = {}, set[Weights](), set()
        for form, array in list(self.prepared.packed.items()):
            # What is made from nothing but small weights is as quickly made again.
            if not self._keys.keys().isdisjoint(form[1:]) and (key := _key_of(form, self._keys)) not in present:
                if _is_unchanged(form[1], array):
                    plain.update(form[1:])
                else:
                    forms[key] = array
                    packed.update(weights for weights in form[1:] if weights.size > ALWAYS_KEPT)
        wanted = {weights for weights, key in self._keys.items() if self._added is None or key in missed}
        plain |= wanted - packed
        return forms | {key: x.stored for x, key in self._keys.items() if x in plain and key not in present}

    def _new_head(self) -> Json:
        network = self.parsed.network
        return {
            "version": self._version,
            "path": str(self._source.path),
            "stamps": {str(path): stamp for path, stamp in self._source.stamps.items()},
            "format": {"format": network.format, "version": network.version},
            "outline": _described(replace(network, stages={MAIN: _ends(squash(network))}, spare_weights={}))[0],
            "graph": self.parsed.rewritten[1],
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


class _StoredForms(dict[Hashable, Array]):
    """Packed weights. One that is missing is looked for in the entry, before a routine packs it."""

    def __init__(self, stored: entry.Entry, keys: dict[Weights, str]) -> None:
        self._entry, self._keys = stored, keys

    def __missing__(self, form: Hashable) -> Array:
        if (array := self._entry.array(_key_of(form, self._keys))) is None:
            raise KeyError(form)
        return self.setdefault(form, array)


def _key_of(form: Any, keys: dict[Weights, str]) -> str:
    how, *operands = form
    return ascii((how, *(keys.get(x) or (str(x.dtype), x.shape, x.stored.tolist()) for x in operands)))


def _stored_weights(
    stored: entry.Entry, parsed: Parsed, missed: set[str], key: str, _: int
) -> Callable[[], memoryview]:
    def read() -> memoryview:
        # A run may need little of them, as of a table of embeddings.
        if (array := stored.array(key, resident=False)) is None:
            _, text, weights = parsed.rewritten
            if text != stored.head["graph"]:
                raise ModelError(f"{parsed.source.name} does not match its compiled form. Run `nnrun cache clear`.")
            array = weights[key].stored
            missed.add(key)
        return to_bytes(array)

    return read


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
