"""A call that is like the one before it: a check of the inputs, a few patched addresses and one native call."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from nnrun.engine.runtime.executor import Executor
from nnrun.graph import Array, Data, Graph, Ints, Value


class BoundCall:
    def __init__(self, graph: Graph, executor: Executor, inputs: Sequence[Array], keyed: Mapping[Value, Array]) -> None:
        """`keyed` has the inputs that the plan took for constants."""
        plan, given = executor.plan, dict(zip(graph.inputs, inputs))
        self._executables, self._memory = executor.executables or [], executor.memory
        # Those that kernels read come first, in the order of their slots.
        self._inputs = [(x.name, given[x].shape, given[x].dtype) for x in dict.fromkeys([*plan.inputs, *graph.inputs])]
        self._slots, self._scalars = len(plan.inputs), [(x.name, data.item()) for x, data in keyed.items()]
        self._outputs = [(name, view.shape, view.dtype) for name, (_, view) in zip(graph.outputs, plan.outputs)]

    @staticmethod
    def suits(graph: Graph, executor: Executor, inputs: Sequence[Data]) -> bool:
        plan = executor.plan
        is_native = executor.executables is not None and [y for y, _ in plan.outputs] == list(graph.outputs.values())
        return is_native and not plan.rest and all(type(x) is np.ndarray for x in inputs)

    def __call__(self, inputs: dict[str, Any], into: Mapping[str, Array] | None) -> dict[str, Array] | None:
        """The outputs, or None if these inputs need a closer look."""
        if len(inputs) != len(self._inputs):
            return None
        arrays, results = [], {}
        for name, shape, dtype in self._inputs:
            x = inputs.get(name)
            if type(x) is not np.ndarray or x.shape != shape or x.dtype is not dtype or not x.flags.c_contiguous:
                return None
            arrays.append(x)
        for name, number in self._scalars:
            if inputs[name].item() != number:
                return None
        del arrays[self._slots :]
        for name, shape, dtype in self._outputs:
            results[name] = y = result_array(shape, dtype, into.get(name)) if into else np.empty(shape, dtype)
            arrays.append(y)
        for executable in self._executables:
            executable.run(self._memory, arrays)
        return results


def result_array(shape: Ints, dtype: np.dtype, offered: Array | None) -> Array:
    """For kernels to write to: the one that the caller offers, if they can."""
    if offered is not None and offered.shape == shape and offered.dtype == dtype and offered.flags.c_contiguous:
        return offered
    return np.empty(shape, dtype)
