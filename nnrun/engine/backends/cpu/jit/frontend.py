"""Numba as a front end only: from Python functions to LLVM code that is neither optimised nor loaded yet.

`njit` would optimise and load each helper on its own, for this CPU, which more than doubles the time to compile.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import CPUCodeLibrary
from numba.core.registry import cpu_target
from numba.extending import intrinsic


class Unlinked(CPUCodeLibrary):
    """Keeps the modules that Numba generates, and the libraries that they call into."""

    def __init__(self, name: str) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)
        self.modules: list[str] = []
        self.callees: list[Any] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        self.callees.append(library)

    def finalize(self) -> None:
        pass


def llvm_modules(library: Any) -> list[str]:
    """The code of a library and of all that it calls."""
    if not isinstance(library, Unlinked):
        return [str(library._get_module_for_linking())]  # one of Numba's own, such as `min`
    return list(dict.fromkeys(library.modules + [code for callee in library.callees for code in llvm_modules(callee)]))


@functools.cache
def lowered(function: Callable[..., Any], parameters: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"
    contexts = cpu_target.typing_context, cpu_target.target_context
    return compiler.compile_extra(*contexts, function, parameters, None, flags, {}, library=Unlinked(function.__name__))


def callable_from_kernels(function: Callable[..., Any], resolve: Callable[..., Any]) -> Any:
    """`resolve(*operand types)` gives the parameter types, the result type and `emit(context, builder, operands)`."""

    def typed(_: Any, *operands: Any) -> Any:
        parameters, result, emit = resolve(*operands)

        def generate(context: Any, b: Any, signature: Any, values: Any) -> Any:
            given = zip(cgutils.unpack_tuple(b, values[0]), signature.args[0], parameters, strict=True)
            return emit(context, b, [context.cast(b, *operand) for operand in given])

        return result(types.StarArgTuple(operands)), generate

    typed.__name__ = function.__name__
    declared = intrinsic(typed)
    declared.arity = len(inspect.signature(function).parameters)
    return declared


def helper(function: Callable[..., Any]) -> Any:
    """Make a Python function callable from kernels. It is always inlined."""

    def resolve(*operands: Any) -> Any:
        compiled = lowered(function, tuple(map(types.unliteral, operands)))

        def emit(context: Any, b: Any, values: list[Any]) -> Any:
            context.add_linking_libs([compiled.library])
            return context.call_internal_no_propagate(b, compiled.fndesc, compiled.signature, values)[1]

        return compiled.signature.args, compiled.signature.return_type, emit

    return callable_from_kernels(function, resolve)


def instruction(result: Any, *parameters: Any) -> Callable[[Callable[..., Any]], Any]:
    """Make a function that emits LLVM code, `emit(builder, *operands)`, callable from kernels."""
    return lambda emit: callable_from_kernels(emit, lambda *_: (parameters, result, lambda _, b, x: emit(b, *x)))
