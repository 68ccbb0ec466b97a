"""Running one operator in a test."""

import numpy as np

from nnrun.graph import Dim, TensorType, differ, type_of
from nnrun.ops import Emitter, interpret


def run(op, *inputs, outputs=None, **attributes):
    """The operator's results. Its inputs are read-only, and its rules are held to what comes out."""
    g = Emitter(strict=True)
    arrays = [None if x is None else np.asarray(x).view() for x in inputs]
    given = [x for x in arrays if x is not None]
    for x in given:
        x.flags.writeable = False
    values = [None if x is None else g.input("x", type_of(x)) for x in arrays]
    declared = g.emit(op, values, attributes, outputs or 1)
    results = interpret(g.finish({str(index): y for index, y in enumerate(declared)}), given)
    for value, y in zip(declared, results):
        assert value.type.dtype == y.dtype and value.type.ndim == y.ndim, (value.type, y)
        assert not any(map(differ, value.type.shape, y.shape)), (value.type, y)
    return results if outputs else results[0]


def typed(*sizes, dtype=np.float32):
    """A type without contents. A string is a named Dim, and None a nameless one."""
    return TensorType(np.dtype(dtype), tuple(size if isinstance(size, int) else Dim(size or "") for size in sizes))


def emitted(op, *inputs, **attributes):
    """The operator's result in a graph, for inputs that are types or constants."""
    g = Emitter(strict=True)
    return getattr(g, op)(*(g.input("x", x) if isinstance(x, TensorType) else x for x in inputs), **attributes)


def f32(values):
    return np.array(values, np.float32)
