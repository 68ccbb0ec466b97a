"""Every routine against the reference, for every tile shape, on memory that ends at guard pages."""

import ctypes
import inspect
import mmap
import sys

import numpy as np
import pytest

import nnrun
from nnrun.engine import memory, planner
from tests.engine.cases import CASES
from tests.support import assert_close, model_of, noise

EVERY_CASE = pytest.mark.parametrize(
    ("routine", "build", "shapes"),
    [
        pytest.param(routine, *case, id=f"{routine}, {name}")
        for routine in CASES
        for name, case in CASES[routine].items()
    ],
)


def check(routine, build, shapes, threads):
    names = [name for name in inspect.signature(build).parameters if name not in ("g", "inputs", "others")]
    inputs = {name: noise(*shape, seed=seed) for seed, (name, shape) in enumerate(zip([*names, "r", "s"], shapes))}
    model = model_of(build, **inputs)
    expected = nnrun.Session(model, reference=True).run(inputs)["y"]
    with nnrun.Session(model, threads=threads) as session:
        assert any(step.routine.startswith(routine) for step in session.plan().steps)
        assert_close(session.run(inputs)["y"], expected)


@EVERY_CASE
@pytest.mark.parametrize("threads", [1, 3])
def test_a_routine_equals_the_reference(tile, routine, build, shapes, threads):
    check(routine, build, shapes, threads)


def forbid(array, offset):
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(array.ctypes.data + offset), mmap.PAGESIZE, 0) == 0


@EVERY_CASE
@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("side", ["start", "end"])
def test_no_kernel_strays_from_its_buffers(tile, routine, build, shapes, side, monkeypatch):
    """Each intermediate and each packed constant touches a page that may be neither read nor written."""
    page, guards = mmap.PAGESIZE, []

    def place(buffers):
        end = 0
        for buffer in buffers:
            room = memory.rounded_up(buffer.size, page)
            buffer.start = end + page + (room - buffer.size if side == "end" else 0)
            guards.extend([end, end + page + room])
            end += room + page
        return end + page

    def reserve(arena, size):
        arena.bytes = np.frombuffer(mmap.mmap(-1, size), np.uint8)
        arena.address = arena.bytes.ctypes.data
        for offset in guards:
            forbid(arena.bytes, offset)

    def guarded_zeros(size):
        room = memory.rounded_up(size, page)
        block = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        forbid(block, 0)
        forbid(block, page + room)
        return block[page + (room - size if side == "end" else 0) :][:size]

    monkeypatch.setattr(planner, "place", place)
    monkeypatch.setattr(memory.Arena, "reserve", reserve)
    monkeypatch.setattr(memory, "aligned_zeros", guarded_zeros)
    check(routine, build, shapes, threads=2)
