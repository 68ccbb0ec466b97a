"""The default boxes of single-shot detectors. Inputs and attributes are those of OpenVINO IR."""

import math
from typing import Any

import numpy as np

from nnrun.graph import Array, Shape, TensorType
from nnrun.graph.limits import require_room
from nnrun.ops.core.registry import operator
from nnrun.ops.core.rules import agree, require

Floats = tuple[float, ...]


@operator(dtype=np.float32)
def PriorBox(
    grid: Array,
    image: Array,
    *,
    aspect_ratio: Floats = (),
    clip: int = 0,
    density: Floats = (),
    fixed_ratio: Floats = (),
    fixed_size: Floats = (),
    flip: int = 0,
    max_size: Floats = (),
    min_max_aspect_ratios_order: int = 1,
    min_size: Floats = (),
    offset: float = 0.5,
    scale_all_sizes: int = 1,
    step: float = 0.0,
    variance: Floats = (),
) -> Array:
    """`grid` and `image` hold a height and a width. Gives a row of x1, y1, x2, y2 and a row of variances."""
    ratios = aspect_ratios(aspect_ratio, flip)
    dense = dense_boxes(fixed_size, density, fixed_ratio or ratios)
    # MXNet gives the sizes and the step as shares of the image's height.
    unit = 1 if scale_all_sizes else int(image[0])
    if not scale_all_sizes:
        step = unit / grid[0] if step == -1 else step * unit
    sizes = [size * unit for size in min_size]
    centred = centred_boxes(sizes, max_size, ratios, scale_all_sizes, min_max_aspect_ratios_order)
    boxes = _in_every_cell(dense + centred, grid, image, (step, step), offset if step else 0.5)
    inside = boxes[:, :, : len(dense)]
    inside[...] = inside.clip([0, 0, -np.inf, -np.inf], [np.inf, np.inf, 1, 1])
    return _with_variances(boxes, variance, clip)


@PriorBox.shape
def prior_box_shape(grid: TensorType, image: TensorType, **a: Any) -> Shape:
    ratios = aspect_ratios(a["aspect_ratio"], a["flip"])
    dense = dense_boxes(a["fixed_size"], a["density"], a["fixed_ratio"] or ratios)
    centred = centred_boxes(a["min_size"], a["max_size"], ratios, a["scale_all_sizes"], 1)
    return _shape(grid, image, len(dense + centred), a["variance"])


@operator(dtype=np.float32)
def PriorBoxClustered(
    grid: Array,
    image: Array,
    *,
    clip: int = 1,
    height: Floats = (1.0,),
    offset: float = 0.5,
    step: float = 0.0,
    step_h: float = 0.0,
    step_w: float = 0.0,
    variance: Floats = (),
    width: Floats = (1.0,),
) -> Array:
    """Like PriorBox, with the boxes' sizes listed outright."""
    cell = [_box(*size) for size in zip(width, height, strict=True)]
    return _with_variances(_in_every_cell(cell, grid, image, (step_w or step, step_h or step), offset), variance, clip)


@PriorBoxClustered.shape
def clustered_shape(
    grid: TensorType, image: TensorType, *, width: Floats, height: Floats, variance: Floats, **_: Any
) -> Shape:
    return _shape(grid, image, agree(len(width), len(height), "the numbers of widths and heights"), variance)


def aspect_ratios(listed: Floats, flip: int) -> Floats:
    """The distinct ratios of width to height, starting with 1."""
    ratios = [1.0]
    for ratio in listed:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flip else [ratio]
    return tuple(ratios)


def centred_boxes(
    min_size: Floats | list[float], max_size: Floats, ratios: Floats, scale_all_sizes: int, large_square_first: int
) -> list[Floats]:
    """One cell's boxes, as corners in pixels from its centre."""
    boxes = []
    for index, size in enumerate(min_size):
        large = [_box(side := math.sqrt(size * other), side) for other in max_size[index : index + 1]]
        stretched = [size] if scale_all_sizes else [min_size[0]] if index == len(min_size) - 1 else []
        oblong = [_box(side * math.sqrt(ratio), side / math.sqrt(ratio)) for side in stretched for ratio in ratios[1:]]
        boxes += [_box(size, size), *(large + oblong if large_square_first else oblong + large)]
    return boxes


def dense_boxes(fixed_size: Floats, density: Floats, ratios: Floats) -> list[Floats]:
    """FaceBoxes' scheme: each box is repeated on a small grid of whole pixels around the cell's centre."""
    require(len(density) >= len(fixed_size), "each fixed_size needs a density")
    boxes = []
    for size, count in zip(fixed_size, map(int, density)):
        require_room((len(fixed_size), len(ratios), count, count, 4), np.dtype(float))
        shifts = [(index + 0.5) * int(size / count) - size // 2 for index in range(count)]
        for root in map(math.sqrt, ratios):
            boxes += [_box(size * root, size / root, x, y) for y in shifts for x in shifts]
    return boxes


def _box(width: float, height: float, x: float = 0, y: float = 0) -> Floats:
    return (x - width / 2, y - height / 2, x + width / 2, y + height / 2)


def _in_every_cell(cell: list[Floats], grid: Array, image: Array, steps: Floats, offset: float) -> Array:
    """Boxes by row, column and place in the cell, as shares of the image's size."""
    rows, columns = np.indices(grid.tolist())
    stride = steps if any(steps) else image[::-1] / grid[::-1]
    centres = (np.stack([columns, rows], -1) + offset) * stride
    return (np.tile(centres, 2)[:, :, None] + np.reshape(cell, (-1, 4))) / np.tile(image[::-1], 2)


def _with_variances(boxes: Array, variance: Floats, clip: int) -> Array:
    both = [boxes.clip(0, 1) if clip else boxes, np.broadcast_to(variance or 0.1, boxes.shape)]
    return np.array(both, np.float32).reshape(2, boxes.size)


def _shape(grid: TensorType, image: TensorType, per_cell: Any, variance: Floats) -> Shape:
    require(len(variance) in (0, 1, 4), "variance must list one number or four")
    for sizes in (grid, image):
        if sizes.dims is not None:
            agree(sizes.size, 2, "the number of sizes given, and the two for height and width,")
    return (2, 4 * per_cell * math.prod(grid.sizes()))
