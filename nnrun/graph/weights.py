"""Constant tensors, read when first needed."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from nnrun.graph.errors import MissingWeightsError
from nnrun.graph.limits import require_room
from nnrun.graph.types import SMALL, Array, TensorType, type_of


@dataclass(frozen=True, eq=False)
class Weights:
    """A constant of `dtype`, which its file may hold in a narrower `stored_dtype` (float32 as float16)."""

    dtype: np.dtype
    shape: tuple[int, ...]
    stored_dtype: np.dtype
    #: Gives the stored elements, as a view of a memory map where it can, or raises MissingWeightsError.
    read: Callable[[], Array]

    @staticmethod
    def of(array: Array) -> "Weights":
        return Weights(array.dtype, array.shape, array.dtype, lambda: array)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @cached_property
    def stored(self) -> Array:
        require_room(self.shape, self.dtype)
        view = self.read().reshape(self.shape)
        view.flags.writeable = False
        return view

    def array(self) -> Array:
        """The elements as `dtype`, aligned and contiguous, so that NumPy rounds alike however a file lays them out.

        If that takes a copy, it is not kept, since the engine keeps its own packed one.
        """
        return np.require(self.stored, self.dtype, ("A", "C"))

    def type(self) -> TensorType:
        try:
            return type_of(self.array()) if self.size <= SMALL else TensorType(self.dtype, self.shape)
        except MissingWeightsError:
            return TensorType(self.dtype, self.shape)
