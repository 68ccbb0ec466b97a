"""The most float32 operations that one core can do in a second: fused multiply-adds on registers alone."""

import ctypes
import time

import llvmlite.binding as llvm
from llvmlite import ir

from nnrun.engine.backends.cpu.target import host

ROUNDS = 20_000_000


def fma_peak():
    target = host()
    count, vector = target.tile.rows * target.tile.vectors, ir.VectorType(ir.FloatType(), target.tile.lanes)
    module, i64 = ir.Module(), ir.IntType(64)
    function = ir.Function(module, ir.FunctionType(ir.VoidType(), [vector.as_pointer()]), "spin")
    fma = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{vector.count}f32")
    entry, loop, done = (function.append_basic_block() for _ in range(3))

    b = ir.IRBuilder(entry)
    cells = [b.gep(function.args[0], [i64(index)]) for index in range(count + 1)]
    factor, *firsts = (b.load(cell, align=4) for cell in cells)
    b.branch(loop)
    b.position_at_end(loop)
    number, *sums = b.phi(i64), *(b.phi(vector) for _ in firsts)
    following = [b.add(number, i64(1)), *(b.call(fma, [factor, factor, total]) for total in sums)]
    for phi, first, value in zip([number, *sums], [i64(0), *firsts], following):
        phi.add_incoming(first, entry)
        phi.add_incoming(value, loop)
    b.cbranch(b.icmp_signed("<", following[0], i64(ROUNDS)), loop, done)
    b.position_at_end(done)
    for cell, total in zip(cells, following[1:]):
        b.store(total, cell, align=4)
    b.ret_void()

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.features, jit=True)
    compiled = llvm.create_mcjit_compiler(llvm.parse_assembly(str(module)), machine)
    compiled.finalize_object()
    spin = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(compiled.get_function_address("spin"))
    memory, seconds = (ctypes.c_float * (vector.count * (count + 1)))(), []
    for _ in range(10):
        start = time.perf_counter()
        spin(memory)
        seconds.append(time.perf_counter() - start)
    return 2 * ROUNDS * count * vector.count / min(seconds)


if __name__ == "__main__":
    print(f"{fma_peak() / 1e9:.0f} GFLOP/s per core")
