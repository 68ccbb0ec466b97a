"""From a kernel's Python source to an object file that needs nothing from Numba or from any library."""

import importlib
import inspect
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from nnrun.engine.backends.cpu.jit.frontend import llvm_modules, lowered
from nnrun.engine.backends.cpu.jit.instructions import definitions
from nnrun.engine.backends.cpu.jit.machine import ENTRY, I64, INT, pointer
from nnrun.engine.backends.cpu.jit.tiles import TileType
from nnrun.engine.backends.cpu.kernels.functions import over_span
from nnrun.engine.backends.cpu.target import Target


def compile_kernel(name: str, symbol: str, target: Target) -> tuple[list[str], bytes]:
    """The names of the arguments of a kernel such as "gemm.float32", and an object file that defines it as `symbol`."""
    module, function = name.split(".")
    kernel = getattr(importlib.import_module(f"nnrun.engine.backends.cpu.kernels.{module}"), function)
    kernel = over_span(kernel) if module == "functions" else kernel
    parameters = list(inspect.signature(kernel).parameters.values())[1:]
    tile = TileType(target.tile.lanes, target.tile.rows, target.tile.vectors)
    # `Words` is another name for Any, while sizes and addresses are annotated as int.
    signature = (tile, *(INT if p.annotation is int else types.CPointer(INT) for p in parameters))

    compiled = lowered(kernel, signature)
    names = [parameter.name for parameter in parameters]
    code = llvm.parse_assembly(str(_entry(symbol, compiled, names, target)))
    for part in (*llvm_modules(compiled.library), definitions(target)):
        code.link_in(llvm.parse_assembly(part))
    return [name for name in names if name not in ("task", "scratch")], _object_code(code, symbol, target)


def _entry(symbol: str, compiled: Any, names: list[str], target: Target) -> ir.Module:
    """A function of type ENTRY that unpacks the arguments. Numba's own wrapper would drag in its exception handling."""
    context, signature = compiled.target_context, compiled.signature
    module = context.create_module(symbol)
    entry = ir.Function(module, ENTRY, symbol)
    b = ir.IRBuilder(entry.append_basic_block())
    arguments, task, scratch = entry.args
    given = {"task": task, "scratch": scratch}
    for index, name in enumerate([name for name in names if name not in given]):
        given[name] = b.load(pointer(b, arguments, I64, index * 8))
    values = [
        given[name] if kind == INT else pointer(b, given[name], I64) for name, kind in zip(names, signature.args[1:])
    ]
    set.add(entry.attributes, '"no-builtins"')  # or loops that copy become calls of memcpy; llvmlite lacks the name
    inner = context.declare_function(module, compiled.fndesc)
    zero_tile = context.get_constant_null(signature.args[0])
    context.call_conv.call_function(b, inner, signature.return_type, signature.args, [zero_tile, *values])
    b.ret_void()
    return module


def _object_code(code: llvm.ModuleRef, symbol: str, target: Target) -> bytes:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    # Without this, LLVM halves 512-bit vectors on the CPUs where it prefers narrower ones.
    features = target.features + (",-prefer-256-bit" if target.triple.startswith("x86") else "")
    machine = llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, features, opt=3, jit=True)
    code.triple, code.data_layout = target.triple, str(machine.target_data)
    for function in code.functions:
        if not function.is_declaration and function.name != symbol:
            function.linkage = "internal"
            function.add_function_attribute("alwaysinline")
    for variable in code.global_variables:
        if not variable.is_declaration:
            variable.linkage = "internal"
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(code, passes)
    return machine.emit_object(code)
