"""A call that is like the one before it: a check of the inputs, a few patched addresses and one native call."""

from collections.abc import Mapping, Sequence

import numpy as np

from nnrun.engine.runtime.executor import Executor
from nnrun.graph import Array, Data, Graph, Value


class BoundCall:
    def __init__(self, graph: Graph, executor: Executor, inputs: Sequence[Array], keyed: Mapping[Value, Array]) -> None:
        """`keyed` has the inputs that the plan took for constants."""
        plan = executor.plan
        self._executables, self._memory = executor.executables or [], executor.memory
        self._signature = [(x.shape, x.dtype) for x in inputs]
        self._scalars = [(graph.inputs.index(value), x.item()) for value, x in keyed.items()]
        self._used = [graph.inputs.index(value) for value in plan.inputs]
        self._results = [(view.shape, view.dtype) for _, view in plan.outputs]

    @staticmethod
    def suits(graph: Graph, executor: Executor, inputs: Sequence[Data]) -> bool:
        is_native = executor.executables is not None and [y for y, _ in executor.plan.outputs] == list(
            graph.outputs.values()
        )
        return is_native and not executor.plan.rest and all(type(x) is np.ndarray for x in inputs)

    def __call__(self, inputs: Sequence[Data], into: Sequence[Array | None] = ()) -> list[Array] | None:
        """The outputs, or None if these inputs need another plan."""
        for x, (shape, dtype) in zip(inputs, self._signature):
            if type(x) is not np.ndarray or x.shape != shape or x.dtype != dtype or not x.flags.c_contiguous:
                return None
        for index, number in self._scalars:
            if inputs[index].item() != number:
                return None
        arrays, results = [], []
        for index in self._used:
            arrays.append(inputs[index])
        for index, (shape, dtype) in enumerate(self._results):
            results.append(result_array(shape, dtype, into[index] if into else None))
        arrays += results
        for executable in self._executables:
            executable.run(self._memory, arrays)
        return results


def result_array(shape: tuple[int, ...], dtype: np.dtype, offered: Array | None) -> Array:
    """For kernels to write to: the one that the caller offers, if they can."""
    if offered is not None and offered.shape == shape and offered.dtype == dtype and offered.flags.c_contiguous:
        return offered
    return np.empty(shape, dtype)
