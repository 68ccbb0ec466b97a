"""Chains of elementwise functions on strided tensors, a block at a time, so that intermediates stay in the cache.

With no functions, this is the kernel that copies, broadcasts and transposes.
"""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Ints, floats, ints, invoke
from nnrun.engine.backends.cpu.jit.tiles import Tile, filled, load, store
from nnrun.engine.backends.cpu.kernels.loops import offset_at, run_length


def pointwise(
    tile: Tile,
    task: int,
    scratch: Address,
    tensors: Ints,
    inputs: int,
    program: Ints,
    instructions: int,
    size: int,
    block: int,
    share: int,
) -> None:
    """A task is `share` elements. `tensors` holds an address and a loop nest for each input, and then for the output.

    Each input is a register, and so is each instruction's result. An instruction is a span kernel and three registers.
    The last register is the output.
    """
    last = inputs + instructions - 1
    span, registers, v = ints(scratch), ints(scratch + 64), tile.vector  # a register is an address and a step
    blocks, pitch = scratch + 1024, (block + 31 & -16) * 4
    out, out_loops = tensors[2 * inputs], ints(tensors[2 * inputs + 1])
    first, end = task * share, min((task + 1) * share, size)
    while first < end:
        count = min(block, end - first)
        direct = out_loops[3] == 4 and run_length(out_loops, first) >= count
        for index in range(last + 1):
            own = out + offset_at(out_loops, 0, first) if direct and index == last else blocks + index * pitch
            registers[2 * index], registers[2 * index + 1] = own, 4
            if index >= inputs:
                at = 4 * (index - inputs)
                span[0], span[1] = count, own
                for operand in range(1, 4):
                    source = 2 * program[at + operand]
                    span[2 * operand], span[2 * operand + 1] = registers[source], registers[source + 1]
                invoke(program[at], scratch, 0, 0)
                continue
            address, loops = tensors[2 * index], ints(tensors[2 * index + 1])
            in_one_run = run_length(loops, first) >= count
            if in_one_run and loops[3] == 4 and (instructions > 0 or not direct):
                registers[2 * index] = address + offset_at(loops, 0, first)
            elif in_one_run and loops[3] == 0 and instructions > 0:
                store(filled(v, floats(address + offset_at(loops, 0, first))[0]), own, 0)
                registers[2 * index + 1] = 0
            else:
                _move(v, address, loops, first, count, own, False)
        if not direct:
            _move(v, out, out_loops, first, count, registers[2 * last], True)
        first += count


@helper
def _move(v: Tile, tensor: Address, loops: Ints, first: int, count: int, flat: Address, outwards: bool) -> None:
    """Copy `count` elements of a strided tensor to consecutive floats, or back."""
    inner, stride, end = loops[2], loops[3], first + count
    while first < end:
        # Runs along the innermost axis, for as long as only the next axis has to advance.
        start, length = tensor + offset_at(loops, 0, first), run_length(loops, first)
        runs = loops[4] - first // inner % loops[4] if loops[0] > 1 and length == inner else 1
        while runs and first < end:
            length = min(length, end - first)
            if outwards:
                _copy_run(v, flat, 4, start, stride, length)
            else:
                _copy_run(v, start, stride, flat, 4, length)
            first, flat, runs = first + length, flat + length * 4, runs - 1
            start += loops[5] if runs else 0


@helper
def _copy_run(v: Tile, source: Address, source_step: int, target: Address, target_step: int, count: int) -> None:
    if source_step == 4 and target_step == 4 and count >= v.lanes:
        for i in range(0, count - v.lanes, v.lanes):
            store(load(v, source + i * 4, 0), target + i * 4, 0)
        tail = (count - v.lanes) * 4  # overlaps, which is quicker than a mask
        store(load(v, source + tail, 0), target + tail, 0)
    else:
        for i in range(count):
            floats(target + i * target_step)[0] = floats(source + i * source_step)[0]
