"""Checking numbers that come from data. A Guard is `Words`: the address of the run's status, and its own number."""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Words, atomic_replace, ints


@helper
def within(number: int, low: int, end: int, guard: Words) -> int:
    """The number, or 0 if it is out of range. The first that is, is left in the status for Python to raise."""
    if low <= number < end:
        return number
    if atomic_replace(guard[0], 0, guard[1]):
        ints(guard[0])[1] = number
    return 0
