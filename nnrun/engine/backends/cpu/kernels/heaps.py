"""Ordering by heaps. An entry is two int64, a key and a tie-breaker, and the least entry is at the root."""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Words, float_bits

INFINITY = 0x7F800000
NAN_KEY = INFINITY + 1


@helper
def float_key(address: Address) -> int:
    """An integer that orders as the float32 does. Both zeros have the same, and NaN has the largest."""
    bits = float_bits(address)
    size = bits & 0x7FFFFFFF
    return NAN_KEY if size > INFINITY else -size if bits < 0 else size


@helper
def sift(heap: Words, size: int, at: int, key: int, tie: int) -> None:
    """Put an entry in place of the one `at`, and let it sink to where it belongs."""
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += child + 1 < size and _is_less(
            heap[2 * child + 2], heap[2 * child + 3], heap[2 * child], heap[2 * child + 1]
        )
        if not _is_less(heap[2 * child], heap[2 * child + 1], key, tie):
            break
        heap[2 * at], heap[2 * at + 1], at = heap[2 * child], heap[2 * child + 1], child
    heap[2 * at], heap[2 * at + 1] = key, tie


@helper
def heapify(heap: Words, size: int) -> None:
    at = size >> 1
    while at:
        at -= 1
        sift(heap, size, at, heap[2 * at], heap[2 * at + 1])


@helper
def pop(heap: Words, size: int) -> int:
    """Take the root from a heap that is to have `size` entries left, and give its tie-breaker."""
    tie = heap[1]
    sift(heap, size, 0, heap[2 * size], heap[2 * size + 1])
    return tie


@helper
def _is_less(key: int, tie: int, other_key: int, other_tie: int) -> bool:
    return (key < other_key) | ((key == other_key) & (tie < other_tie))
