"""Non-maximum suppression. Candidates wait in a heap, so that those after the last survivor are never sorted.

A box is four float32: its two low coordinates, and its two high ones.
"""

from nnrun.engine.backends.cpu.jit.frontend import helper
from nnrun.engine.backends.cpu.jit.machine import Address, Floats, Words, float32, floats, ints, quotient
from nnrun.engine.backends.cpu.jit.tiles import Tile, clamp, load, load_first, store, store_first
from nnrun.engine.backends.cpu.kernels.functions import exp
from nnrun.engine.backends.cpu.kernels.heaps import float_key, heapify, pop

#: The bytes of a survivor in `detections`: its box, its place among the scores, and the next survivor of its class.
SURVIVOR, PLACE, NEXT = 32, 2, 3


@helper
def _overlaps(a: Floats, b: Floats, threshold: float) -> bool:
    """By intersection over union. NaN, as where both are empty, exceeds no threshold."""
    zero = float32(0)
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), zero) * max(min(a[3], b[3]) - max(a[1], b[1]), zero)
    return shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared) > threshold


@helper
def _candidates(scores: Address, count: int, floor: float, classes: int, ignored: int, heap: Words) -> int:
    """Heap up the scores above `floor` but the `ignored` class's, the best at the root, and give their number."""
    size = label = 0
    for i in range(count):
        if floats(scores)[i] > floor and label != ignored:
            heap[2 * size], heap[2 * size + 1], size = -float_key(scores + 4 * i), i, size + 1
        label = label + 1 if label + 1 < classes else 0
    heapify(heap, size)
    return size


def suppress(
    tile: Tile,
    task: int,
    scratch: Address,
    boxes: Address,
    scores: Address,
    limit: Words,
    overlap: Address,
    floor: Address,
    kept: Words,
    heap: Words,
    corners: Address,
    count: int,
    centred: int,
) -> None:
    """For one class of one image. `kept` gets the number of survivors, and then their indices."""
    waiting, found = _candidates(scores, count, floats(floor)[0], 1, -1, heap), 0
    while waiting and found < limit[0]:
        waiting -= 1
        index = pop(heap, waiting)
        given, box = floats(boxes + 16 * index), floats(corners + 16 * found)
        for axis in range(2):
            a, b = given[axis], given[axis + 2]
            a, b = (a - b * float32(0.5), a + b * float32(0.5)) if centred else (a, b)
            box[axis], box[axis + 2] = (a, b) if a < b else (b, a)
        rival = 0
        while rival < found and not _overlaps(box, floats(corners + 16 * rival), floats(overlap)[0]):
            rival += 1
        if rival == found:
            kept[1 + found], found = index, found + 1
    kept[0] = found


def list_survivors(
    tile: Tile, task: int, scratch: Address, kept: Address, pitch: int, lists: int, classes: int, y: Words, total: Words
) -> None:
    """Rows of image, class and index."""
    rows = 0
    for number in range(lists):
        survivors, image = ints(kept + number * pitch), quotient(number, classes)
        for i in range(survivors[0]):
            y[3 * rows], y[3 * rows + 1], y[3 * rows + 2] = image, number - image * classes, survivors[1 + i]
            rows += 1
    total[0] = rows


@helper
def _decode(
    v: Tile, box: Address, prior: Address, move: Address, variance: Address, centred: int, work: Address
) -> None:
    store(load_first(v, move, 4) * load_first(v, variance, 4), work, 0)
    store(exp(load(v, work, 0)), work + 64, 0)
    corners, anchor, offsets, factors, half = (
        floats(box),
        floats(prior),
        floats(work),
        floats(work + 64),
        float32(0.5),
    )
    for axis in range(2):
        low, high = anchor[axis], anchor[axis + 2]
        centre, reach = offsets[axis] * (high - low) + (low + high) * half, factors[axis + 2] * (high - low) * half
        corners[axis] = centre - reach if centred else low + offsets[axis]
        corners[axis + 2] = centre + reach if centred else high + offsets[axis + 2]


def detections(
    tile: Tile,
    task: int,
    scratch: Address,
    locations: Address,
    scores: Address,
    priors: Address,
    variances: Address,
    strides: Words,
    y: Address,
    heap: Words,
    survivors: Address,
    tallies: Words,
    numbers: Address,
    images: int,
    count: int,
    classes: int,
    background: int,
    centred: int,
    top_k: int,
    limit: int,
    capacity: int,
) -> None:
    """DetectionOutput, into zeros.

    `strides` are the locations' for image, prior and class, and the priors' and variances' for image and prior.
    `numbers` are the float32 thresholds for scores and overlap, and the bounds for boxes before and after suppression.
    `tallies` has room for each class's number of candidates so far, and its first survivor.
    """
    v, floor, overlap, row = tile.vector, floats(numbers)[0], floats(numbers)[2], y
    for image in range(images):
        table = scores + 4 * image * count * classes
        waiting, found = _candidates(table, count * classes, floor, classes, background, heap), 0
        for i in range(2 * classes):
            tallies[i] = 0
        while waiting and found < limit:
            waiting -= 1
            place = pop(heap, waiting)
            prior = quotient(place, classes)
            label, box = place - prior * classes, survivors + SURVIVOR * found
            if tallies[2 * label] == top_k:
                continue
            tallies[2 * label] += 1
            move = locations + image * strides[0] + prior * strides[1] + label * strides[2]
            anchor, variance = (
                priors + image * strides[3] + prior * strides[4],
                variances + image * strides[5] + prior * strides[6],
            )
            _decode(v, box, anchor, move, variance, centred, scratch)
            store_first(clamp(load_first(v, box, 4), floats(numbers)[4], floats(numbers)[6]), box, 4)
            rival, before = tallies[2 * label + 1], 0
            while rival and not _overlaps(floats(box), floats(rival), overlap):
                rival, before = ints(rival)[NEXT], rival
            if not rival:
                ints(box)[PLACE], ints(box)[NEXT], found = place, 0, found + 1
                if before:
                    ints(before)[NEXT] = box
                else:
                    tallies[2 * label + 1] = box
        for label in range(classes):
            box = tallies[2 * label + 1]
            while box:
                floats(row)[0], floats(row)[1], floats(row)[2] = image, label, floats(table)[ints(box)[PLACE]]
                store_first(clamp(load_first(v, box, 4), floats(numbers)[8], floats(numbers)[10]), row + 12, 4)
                box, row = ints(box)[NEXT], row + 28
    if row < y + 28 * capacity:
        floats(row)[0] = -1
