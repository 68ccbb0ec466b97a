"""A loaded model."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from nnrun.graph import MAIN, Graph, Network, Recipe, Type
from nnrun.graph.errors import InputError, ModelError
from nnrun.importers.detect import read
from nnrun.importers.source import Source, read_file
from nnrun.transforms.resize import resized
from nnrun.transforms.structure import squash

PathLike = str | os.PathLike[str]


class Model:
    """A network with its weights, picture recipe and labels. It never changes, so Sessions can share it."""

    def __init__(self, network: Network) -> None:
        self._network = network

    @cached_property
    def _graph(self) -> Graph:
        return squash(self._network)

    @property
    def inputs(self) -> dict[str, Type]:
        return {value.name: value.type for value in self._graph.inputs}

    @property
    def outputs(self) -> dict[str, Type]:
        return {name: value.type for name, value in self._graph.outputs.items()}

    @property
    def recipe(self) -> Recipe:
        return self._network.recipe

    @property
    def labels(self) -> tuple[str, ...]:
        return self._network.labels

    def resized(
        self, shapes: Mapping[str, Sequence[int]] | Sequence[int] | None = None, *, batch: int | None = None
    ) -> "Model":
        """The same model for other input shapes, by name, or just the shape if it has one input."""
        if shapes is not None and not isinstance(shapes, Mapping):
            if len(self.inputs) != 1:
                raise InputError(f"Say which input the shape is for: {', '.join(self.inputs)}.")
            shapes = dict.fromkeys(self.inputs, shapes)
        return Model(replace(self._network, stages={MAIN: resized(self._graph, shapes or {}, batch)}))


def load(
    model: PathLike | bytes,
    *,
    weights: PathLike | bytes | None = None,
    password: str | bytes | None = None,
    lazy: bool = True,
) -> Model:
    """Read a model in any format, from a path or from bytes.

    `weights` stands in for an IR's .bin. With `lazy=False` weights are copied, so their file may change afterwards.
    """
    path = None if isinstance(model, bytes) else Path(model)
    try:
        data = model if isinstance(model, bytes) else read_file(Path(model), lazy)
    except OSError as error:
        raise ModelError(f"Cannot read the model {path}: {error.strerror}.") from error
    weights = weights if weights is None or isinstance(weights, bytes) else Path(weights)
    return Model(read(Source(data, path, weights, password, lazy)))
