"""Numba as a front end only: from Python functions to LLVM code that is neither optimised nor loaded yet.

`njit` would optimise and load each helper on its own, for this CPU, and would look for arrays, strings and lists in
every line. That takes far longer. So kernels have only numbers, tuples, pointers, tiles and `range`.
"""

import functools
import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any

from numba import types
from numba.core import cgutils, compiler, compiler_machinery, cpu, typed_passes, typing, untyped_passes
from numba.core.codegen import CPUCodeLibrary
from numba.extending import intrinsic

PASSES = (
    untyped_passes.TranslateByteCode,
    untyped_passes.FixupArgs,
    untyped_passes.IRProcessing,
    untyped_passes.GenericRewrites,
    untyped_passes.ReconstructSSA,
    typed_passes.NopythonTypeInference,
    typed_passes.PreLowerStripPhis,
    typed_passes.NativeLowering,
    typed_passes.NoPythonBackend,
)


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = compiler_machinery.PassManager("kernel")
        for each in PASSES:
            manager.add_pass(each)
        manager.finalize()
        return [manager]


#: Without NumPy's functions, among which every operator would be looked up first.
CONTEXT = cpu.CPUContext(typing.context.BaseContext())


class Unlinked(CPUCodeLibrary):
    """Keeps the modules that Numba generates, and the libraries that they call into."""

    def __init__(self, name: str) -> None:
        super().__init__(CONTEXT.codegen(), name)
        self.modules: list[str] = []
        self.callees: list[Any] = []

    def add_ir_module(self, module: Any) -> None:
        self.modules.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        if library.name != "nrt":  # Numba's allocator, which it adds to everything
            self.callees.append(library)

    def finalize(self) -> None:
        pass


def llvm_modules(library: Unlinked) -> list[str]:
    """The code of a library and of all that it calls."""
    return list(dict.fromkeys(library.modules + [code for callee in library.callees for code in llvm_modules(callee)]))


@functools.cache
def lowered(function: Callable[..., Any], parameters: tuple[Any, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.nrt, flags.error_model = False, "numpy"
    library, scope = Unlinked(function.__name__), function.__globals__ | BUILTINS
    own = FunctionType(function.__code__, scope, closure=function.__closure__)
    contexts = CONTEXT.typing_context, CONTEXT
    return compiler.compile_extra(*contexts, own, parameters, None, flags, {}, library, _Pipeline)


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


def _choosing(sign: str) -> Any:
    """The function that gives its first operand if that compares so with the second."""

    def resolve(first: Any, second: Any) -> Any:
        kind = CONTEXT.typing_context.unify_types(types.unliteral(first), types.unliteral(second))
        compare = "fcmp_ordered" if isinstance(kind, types.Float) else "icmp_signed"
        return (kind, kind), kind, lambda _, b, x: b.select(getattr(b, compare)(sign, *x), *x)

    return callable_from_kernels(lambda first, second: None, resolve)


#: In place of Numba's own, which `njit` compiles.
BUILTINS = {"min": _choosing("<"), "max": _choosing(">")}
